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
        contents = [saved.standard("shared", idea, track).to_dict() for track in TRACKS]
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
    title = f"With shared tuning, with Holm's correction for each idea's {len(TRACKS)} tracks"
    return table(title, header, (row for idea in ORIGINAL_TRACKS for row in rows(idea)))


def by_default(saved: Saved) -> str:
    """Each idea on its original track, as `python -m bench +idea=NAME track=TRACK` runs it."""

    def row(idea: str, track: str) -> list[str]:
        content = saved.run(f"default/{idea}", idea, track, protocol="fair").to_dict()
        ablation = content["ablation"]
        return [
            *(f"`{name}`" for name in (idea, track)),
            *(number(content[arm]["mean"]) for arm in ("baseline", "idea")),
            wins(content["comparison"]),
            p_text(content["comparison"]["p_value"]),
            f"{content['practical_verdict']}, {content['system_verdict']}",
            f"{number(ablation['mean'])} (p = {p_text(ablation['comparison']['p_value'])})"
            if ablation
            else "",
        ]

    header = ["Idea", "Track", "Baseline's MSE", "Idea's", "Wins", "p", "Verdict", "Ablated"]
    return table("With every default", header, (row(*each) for each in ORIGINAL_TRACKS.items()))


QUESTIONS = (by_default, verdicts)
