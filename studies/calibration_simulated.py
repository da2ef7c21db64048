"""How often the statistics are right, on simulated scores whose truth is known.

python studies/calibration_simulated.py [--experiments 10000]
"""

import argparse
import math
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass

import numpy as np
from scipy.stats import binomtest

from bench.core.verdict import NO_DIFFERENCE, WORSE
from bench.stats import signflip
from bench.stats.comparison import rounding
from bench.stats.paired import compare_paired
from bench.stats.power import detectable
from bench.stats.sequential import AUTO
from bench.stats.signflip import Floats
from bench.stats.unpaired import compare_unpaired

SEEDS = 8
MOST_SEEDS = AUTO.looks[-1].seeds

Draw = Callable[[np.random.Generator, tuple[int, int]], Floats]


@dataclass(frozen=True)
class Family:
    name: str
    draw: Draw
    deviation: float  # of one score


def normal(generator: np.random.Generator, shape: tuple[int, int]) -> Floats:
    return generator.standard_normal(shape)


def with_bad_runs(chance: float, size: float) -> Draw:
    """Normal scores, some of them far worse, moved so that their mean is still zero."""
    return lambda generator, shape: (
        normal(generator, shape) + size * ((generator.random(shape) < chance) - chance)
    )


FAMILIES = (
    Family("normal", normal, 1.0),
    Family("skewed (log-normal)", lambda g, shape: g.lognormal(size=shape), math.sqrt(math.e**2 - math.e)),
    Family("heavy-tailed (t, 3 degrees)", lambda g, shape: g.standard_t(3, shape), math.sqrt(3)),
    Family("tied (accuracy on 20 examples)", lambda g, shape: g.binomial(20, 0.8, shape) / 20, 0.008**0.5),
)
# Each has the mean of the normal baseline, but not its shape.
OTHER_SHAPES: dict[str, Draw] = {
    "normal, 3 times the spread": lambda g, shape: 3 * normal(g, shape),
    "10% of runs worse by 5 deviations": with_bad_runs(0.1, 5),
    "10% of runs worse by 10 deviations": with_bad_runs(0.1, 10),
    "10% of runs worse by 30 deviations": with_bad_runs(0.1, 30),
}


def rate(events: Sequence[bool]) -> str:
    """A share, with its exact (Clopper-Pearson) 95% interval."""
    low, high = binomtest(int(sum(events)), len(events)).proportion_ci()
    return f"{np.mean(events):.1%} [{100 * low:.1f}, {100 * high:.1f}]"


def rejects(baseline: Floats, idea: Floats, alpha: float) -> bool:
    """The test that `compare_paired` runs, without its intervals, which take long on 32 seeds."""
    return signflip.p_value(idea - baseline, rounding(baseline) + rounding(idea)) <= alpha


def last_look(baseline: Floats, idea: Floats) -> tuple[int, float, bool]:
    """Where `seeds=auto` stops: the seeds, the threshold, and whether the look was significant."""
    for seeds, alpha in map(astuple, AUTO.looks):
        if significant := rejects(baseline[:seeds], idea[:seeds], alpha):
            break
    return seeds, alpha, significant


def measure(family: Family, experiments: int, generator: np.random.Generator) -> list[str]:
    def arms(seeds: int) -> list[tuple[Floats, Floats]]:
        shape = (experiments, seeds)
        return list(zip(family.draw(generator, shape), family.draw(generator, shape), strict=True))

    shift = detectable(SEEDS, 0.05) * math.sqrt(2) * family.deviation  # mde80, at the true spread
    false = [compare_paired(baseline, idea).verdict != NO_DIFFERENCE for baseline, idea in arms(SEEDS)]
    shifted = [compare_paired(baseline, idea + shift) for baseline, idea in arms(SEEDS)]
    # With ties an end often is the shift itself, up to rounding.
    covered = [c.ci95 is not None and c.ci95[0] - 1e-9 <= shift <= c.ci95[1] + 1e-9 for c in shifted]
    found = [comparison.verdict == WORSE for comparison in shifted]

    false_auto = [last_look(baseline, idea)[2] for baseline, idea in arms(MOST_SEEDS)]
    covered_auto = []
    for baseline, idea in arms(MOST_SEEDS):
        seeds, alpha, _ = last_look(baseline, idea + shift)
        # The interval holds the true shift exactly when the test accepts the scores without it.
        covered_auto.append(not rejects(baseline[:seeds], idea[:seeds], alpha))
    false_unpaired = [compare_unpaired(baseline, idea).verdict != NO_DIFFERENCE for baseline, idea in arms(5)]
    return [rate(each) for each in (false, covered, found, false_auto, covered_auto, false_unpaired)]


def measure_other_shape(draw: Draw, experiments: int, generator: np.random.Generator) -> list[str]:
    baselines, ideas = normal(generator, (experiments, SEEDS)), draw(generator, (experiments, SEEDS))
    arms = list(zip(baselines, ideas, strict=True))
    paired = [compare_paired(baseline, idea).verdict != NO_DIFFERENCE for baseline, idea in arms]
    unpaired = [compare_unpaired(baseline, idea[:4]).verdict != NO_DIFFERENCE for baseline, idea in arms]
    return [rate(paired), rate(unpaired)]


def show(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main(experiments: int = 10_000) -> None:
    generator = np.random.default_rng(0)
    print(f"{experiments:,} simulated experiments for each figure, with its 95% interval.\n")
    titles = [
        "False verdicts",
        "Coverage",
        "Power at `mde80`",
        "False, `seeds=auto`",
        "Coverage, `seeds=auto`",
    ]
    show("Scores of both arms", *titles, "False, unpaired 5 and 5")
    show(*["---"] * 7)
    for family in FAMILIES:
        show(family.name, *measure(family, experiments, generator))
    print("\nEqual means but different shapes, against a normal baseline.\n")
    show("Scores of the idea", "False verdicts", "False, unpaired 8 and 4")
    show(*["---"] * 3)
    for name, draw in OTHER_SHAPES.items():
        show(name, *measure_other_shape(draw, experiments, generator))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=10_000)
    main(parser.parse_args().experiments)
