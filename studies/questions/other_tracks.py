"""How does each idea do on tracks other than its own?"""

from collections.abc import Iterator

from bench.core.text import number, p_text
from bench.report.reading import parse_report
from bench.workflows.correction import corrected

from .saved import ORIGINAL_TRACKS, Saved
from .tables import table, wins

# Fixed before the first run: the two original tracks, and two cheap ones that need memory.
TRACKS = ("dynamics", "sequence", "parity", "selective_copy")
COSTS = ("params", "flops")


def verdicts(saved: Saved) -> str:
    def rows(idea: str) -> Iterator[list[str]]:
        contents = [saved.standard("fair", idea, track).to_dict() for track in TRACKS]
        family = corrected([parse_report(content) for content in contents])
        for track, content, verdict in zip(TRACKS, contents, family, strict=True):
            yield [
                f"`{idea}`" if track == TRACKS[0] else "",
                f"`{track}`",
                *(number(content[arm]["mean"]) for arm in ("baseline", "idea")),
                ", ".join(number(content["idea"][cost] / content["baseline"][cost], 2) for cost in COSTS),
                wins(content["comparison"]),
                p_text(content["comparison"]["p_value"]),
                p_text(verdict.p_holm),
                "yes" if content["mechanism_signature"]["confirmed"] else "no",
                f"{verdict.system}, {verdict.practical}",
                ", ".join(dict.fromkeys(f"`{doubt['code']}`" for doubt in content["doubts"])),
            ]

    header = [
        "Idea",
        "Track",
        "Baseline's score",
        "Idea's",
        "Parameters, FLOPs",
        "Wins",
        "p",
        "Holm's p",
        "Mechanism",
        "Verdict",
        "Doubts",
    ]
    title = f"Under `fair`, with Holm's correction for each idea's {len(TRACKS)} tracks"
    return table(title, header, (row for idea in ORIGINAL_TRACKS for row in rows(idea)))


QUESTIONS = (verdicts,)
