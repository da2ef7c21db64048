"""Do the five ideas hold against today's baselines, and with five times the training?"""

import math
import statistics
from collections.abc import Iterator, Mapping
from typing import Any

import bench
from bench.core.text import number

from .saved import ORIGINAL_TRACKS, Saved
from .tables import AGAINST, against, table, verdict

BASELINES = ("mamba2", "gated_deltanet", "min_gru", "cnn", "linear")
CASES = (*ORIGINAL_TRACKS.items(), ("spherical_rope", "selective_copy"))
TRACKS = tuple(dict.fromkeys(track for _, track in CASES))
LONGER = 5


def validation_score(report: bench.Report) -> float:
    """The idea's: the mean over seeds of the trial that each chose."""
    return float(statistics.fmean(report.curves()["validation"][:, -1]))


def entered(saved: Saved, track: str) -> dict[str, bench.Report]:
    """Each of the baselines against the track's own."""
    options = {"protocol": "fast", "match": "none", "ablate": False}
    return {name: saved.run(f"field/{name}/{track}", name, track, **options) for name in BASELINES}


def best_on(saved: Saved, track: str) -> str:
    reports = entered(saved, track)
    best = max if reports["linear"].to_dict()["metric_direction"].startswith("higher") else min
    scores = {name: validation_score(report) for name, report in reports.items()}
    return best((name for name in scores if math.isfinite(scores[name])), key=scores.__getitem__)


def baselines(saved: Saved) -> str:
    def row(track: str) -> list[str]:
        best, contents = best_on(saved, track), {n: r.to_dict() for n, r in entered(saved, track).items()}
        own = contents[best]["baseline"]
        scores = {name: number(content["idea"]["mean"]) for name, content in contents.items()}
        scores[best] = f"**{scores[best]}**"
        return [f"`{track}`", f"{number(own['mean'])}, `{own['name']}`", *scores.values()]

    header = ["Track", "Its own baseline", *(f"`{name}`" for name in BASELINES)]
    return table("Test scores under `fast`. The best on validation data is bold", header, map(row, TRACKS))


def ablated(arm: Mapping[str, Any] | None) -> str:
    """Its score, and the p-value of the idea against it."""
    return f"{number(arm['mean'])} (p = {arm['comparison']['p_value']:.2g})" if arm else ""


def ideas(saved: Saved) -> str:
    def rows(times: int) -> Iterator[list[str]]:
        protocol = {"name": "fast", "epoch_share": times}
        for idea, track in CASES:
            for baseline in (best_on(saved, track), None):
                name = f"field/{times}/{idea}/{track}/{baseline or 'own'}"
                options = {"baseline": baseline, "protocol": protocol, "match": "none", "ablate": False}
                content = saved.run(name, idea, track, **options).to_dict()
                if content["practical_verdict"] == "helps":  # only then with its controls, on both sides
                    options |= {"match": "auto", "ablate": None}
                    content = saved.run(f"controlled/{name}", idea, track, **options).to_dict()
                yield [
                    *((f"`{idea}`", f"`{track}`", number(content["idea"]["mean"])) if baseline else [""] * 3),
                    f"`{content['baseline']['name']}`",
                    number(content["baseline"]["mean"]),
                    *against(content["comparison"]),
                    ablated(content["ablation"]),
                    verdict(content),
                ]

    header = ["Idea", "Track", "Score", "Against", "Its score", *AGAINST, "Ablated", "Verdict"]
    return "\n".join(table(f"At {times} times the training", header, rows(times)) for times in (1, LONGER))


QUESTIONS = (baselines, ideas)
