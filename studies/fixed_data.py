"""Whether a verdict on fixed data is about the data, and not about one split or a sample of it.

    python studies/fixed_data.py [rates] [real] [shuffles] [etth1] [reversals] [--etth1 ETTh1.csv]

A run that is already in the folder is read and not repeated. The study needs scikit-learn.
"""

import functools
from pathlib import Path

import flax.linen as nn
import mirror
import numpy as np
from calibration import rate
from jax import Array
from questions.saved import Saved, parser_for
from questions.tables import table
from sklearn.datasets import load_diabetes

import bench
from bench.core.text import number, p_text
from bench.core.verdict import BETTER, NO_DIFFERENCE
from bench.stats.comparison import ALPHA
from bench.training.devices.placement import ask_for_one_device_per_core

DATA_SETS, WITH_A_LEAD, REAL_RUNS = 200, 60, 20
WIDTHS = (32, 128)  # of random features: seeds that are noisy, and seeds that nearly agree
LEAD = 0.5
PUBLISHED = {"linear": 0.375, "nlinear": 0.374}  # Zeng et al., arXiv:2205.13504, at a horizon of 96


class LastSteps(nn.Module):
    lags: int = 4

    def __call__(self, x: Array) -> Array:
        return x[-self.lags :].ravel()


def rates(saved: Saved) -> str:
    def outcomes(kind: str, lead: float) -> list[list[list]]:
        tracks = (
            mirror.KINDS[kind](np.random.default_rng(number), lead)
            for number in range(WITH_A_LEAD if lead else DATA_SETS)
        )
        found = ([mirror.cheaply(track, width) for width in WIDTHS] for track in tracks)
        return [
            [[each.verdict, each.examples.p_seeds, each.relative_change] for each in own] for own in found
        ]

    def row(kind: str) -> list[str]:
        equal, unequal = (
            list(
                zip(
                    *saved.measured(f"rates/{kind} {lead}", functools.partial(outcomes, kind, lead)),
                    strict=True,
                )
            )
            for lead in (0.0, LEAD)
        )
        return [
            kind,
            "; ".join(rate([verdict != NO_DIFFERENCE for verdict, *_ in own]) for own in equal),
            "; ".join(f"{np.mean([p <= ALPHA for _, p, _ in own]):.0%}" for own in equal),
            "; ".join(f"{np.mean([change for *_, change in own]):+.1%}" for own in unequal),
            "; ".join(f"{np.mean([verdict == BETTER for verdict, *_ in own]):.0%}" for own in unequal),
        ]

    header = ["Data", "Declared different", "By the seeds alone", "A true lead", "Its power"]
    return table(
        f"{DATA_SETS} data sets each, with noisy seeds and with seeds that agree",
        header,
        map(row, mirror.KINDS),
    )


def real(saved: Saved) -> str:
    def outcome(kind: str, number: int) -> list:
        comparison = mirror.trained(mirror.KINDS[kind](np.random.default_rng(number), 0.0)).to_dict()[
            "comparison"
        ]
        return [comparison["verdict"], comparison["examples"]["p_seeds"]]

    def row(kind: str, count: int) -> list:
        found = [
            saved.measured(f"real/{kind} {at}", functools.partial(outcome, kind, at)) for at in range(count)
        ]
        return [
            kind,
            count,
            sum(verdict != NO_DIFFERENCE for verdict, _ in found),
            sum(p <= ALPHA for _, p in found),
        ]

    first, *others = list(mirror.KINDS)[:5]
    rows = [row(first, REAL_RUNS), *(row(kind, REAL_RUNS // 4) for kind in others)]
    return table("Trained by the kit", ["Data", "Runs", "Declared different", "By the seeds alone"], rows)


def shuffles(saved: Saved) -> str:
    x, y = load_diabetes(return_X_y=True)

    def row(shuffle: int) -> list:
        order = np.random.default_rng(shuffle).permutation(len(y))
        track = bench.Track.from_arrays(x[order], y[order])
        content = saved.run(f"diabetes/{shuffle}", "linear", track, protocol="fair", match="none").to_dict()
        comparison = content["comparison"]
        ratios = (
            f"{1 + change:.3f}" for change in (comparison["relative_change"], *comparison["relative_ci95"])
        )
        return [shuffle, *ratios, content["practical_verdict"]]

    return table("`linear` against `mlp`", ["Shuffle", "Ratio", "From", "To", "Verdict"], map(row, range(10)))


def etth1(saved: Saved, path: Path) -> str:
    track = {
        "name": "series",
        "path": path,
        "target": "all",
        "window": 336,
        "horizon": 96,
        "split": [8640, 2880, 2880],
    }
    content = saved.run("etth1", "nlinear", track, baseline="linear", protocol="fair").to_dict()
    means = {arm["name"]: arm["mean"] for arm in (content["baseline"], content["idea"])}
    rows = (
        [name, PUBLISHED[name], f"{mean:.3f}", f"{mean / PUBLISHED[name] - 1:+.1%}"]
        for name, mean in means.items()
    )
    return table(
        f"With no budget given: {content['practical_verdict']}", ["Model", "Published", "Here", "Gap"], rows
    )


def reversals(saved: Saved, path: Path) -> str:
    """Two comparisons that a small sample of the training windows turns round."""
    rng, hours = np.random.default_rng(0), np.arange(12_000)
    week = rng.normal(size=168)[hours % 168] * 0.3
    slow = np.convolve(rng.normal(size=len(hours)), 0.9 ** np.arange(100))[: len(hours)]
    saved.folder.mkdir(parents=True, exist_ok=True)
    np.savez(weekly := saved.folder / "weekly.npz", load=week + slow)
    short = bench.Idea(LastSteps, name="4 lags")
    cases = {
        "ETTh1": ("nlinear", "linear", {"path": path, "target": "OT", "window": 96, "horizon": 24}, 496),
        "weekly": (
            short,
            bench.Idea(LastSteps, name="336 lags", fixed={"lags": 336}),
            {"path": weekly, "target": "load", "window": 336, "time": None},
            160,
        ),
    }

    def row(name: str, sample: int | None) -> list:
        idea, baseline, options, _ = cases[name]
        protocol = bench.Protocol("fast", n_train=sample, batch_size=sample and 8, epochs=sample and 5)
        track = {"name": "series", **options}
        content = saved.run(
            f"{name}/{sample}", idea, track, baseline=baseline, protocol=protocol, match="none"
        ).to_dict()
        comparison = content["comparison"]
        figures = number(1 + comparison["relative_change"]), p_text(comparison["p_value"])
        return [name, content["protocol"]["n_train"], *figures, content["practical_verdict"]]

    rows = (row(name, sample) for name, (*_, few) in cases.items() for sample in (few, None))
    return table("On a sample, and by default", ["Data", "Windows", "Ratio", "p", "Verdict"], rows)


def main() -> None:
    parser = parser_for(__doc__)
    parser.set_defaults(out=Path("runs/fixed_data"))
    parser.add_argument("parts", nargs="*", help="rates, real, shuffles, etth1 or reversals; all by default")
    parser.add_argument("--etth1", type=Path, help="the file ETTh1.csv")
    given = parser.parse_args()
    on_file = {part.__name__: functools.partial(part, path=given.etth1) for part in (etth1, reversals)}
    parts = {"rates": rates, "real": real, "shuffles": shuffles, **on_file}
    if unknown := set(given.parts) - set(parts):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    if given.etth1 is None and on_file.keys() & (given.parts or parts):
        parser.error("etth1 and reversals need --etth1")
    ask_for_one_device_per_core()
    for name in given.parts or parts:
        print(f"## {name}\n\n{parts[name](Saved(given.out))}", flush=True)


if __name__ == "__main__":
    main()
