"""How often a suite's verdicts and its interval are right, on simulated scores whose truth is known.

python -m studies.suite_simulated [--experiments 4000]
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench.core.protocol import SUITE_SEEDS
from bench.stats.comparison import ALPHA
from bench.stats.gain import gains
from bench.stats.luck import SeedValues
from bench.stats.signflip import Floats
from bench.workflows.suite.judging import mean_gain
from studies.calibration_simulated import rate, rejects, show

SEEDS_FOR_THE_TRUTH = 1_000_000

# From a generator, each seed's luck on each track, and whether the arm is a better one, to its scores.
Draw = Callable[[np.random.Generator, Floats, bool], Floats]


@dataclass(frozen=True)
class Case:
    name: str
    tracks: int
    draw: Draw
    higher_is_better: bool = False
    alike: bool = False  # whether every track repeats the first, the strongest dependence there can be


def losses(factor: float, diverging: float = 0.0) -> Draw:
    def draw(generator: np.random.Generator, luck: Floats, is_better: bool) -> Floats:
        scores = np.exp(0.3 * (luck + generator.standard_normal(luck.shape))) * (factor if is_better else 1)
        return np.where(generator.random(luck.shape) < diverging * is_better, 1e3, scores)

    return draw


def accuracies(generator: np.random.Generator, luck: Floats, is_better: bool) -> Floats:
    """The better arm gains on most tracks, and loses on the first few."""
    skill = 1 + 0.3 * (luck + generator.standard_normal(luck.shape))
    skill += is_better * np.linspace(-0.4, 1, len(luck))[:, None]
    return generator.binomial(500, 1 / (1 + np.exp(-skill))) / 500


def solved_or_not(generator: np.random.Generator, luck: Floats, is_better: bool) -> Floats:
    solved = generator.random(luck.shape) < (0.9 if is_better else 0.5)
    return np.where(solved, 1.0, generator.binomial(500, 0.5, luck.shape) / 500)


CASES = (
    Case("3 losses, 0.8 times the baseline's", 3, losses(0.8)),
    Case("3 losses, 0.1 times the baseline's", 3, losses(0.1)),
    Case("12 copies of one loss, 0.8 times", 12, losses(0.8), alike=True),
    Case("8 accuracies, some up and some down", 8, accuracies, higher_is_better=True),
    Case("3 tasks, solved on 90% of seeds against 50%", 3, solved_or_not, higher_is_better=True),
    Case("3 losses, 0.8 times, but 5% of runs diverge", 3, losses(0.8, diverging=0.05)),
)


def scores(case: Case, generator: np.random.Generator, seeds: int, differs: bool) -> list[Floats]:
    """The baseline's and the idea's, with a row for each track."""
    luck = generator.standard_normal((1 if case.alike else case.tracks, seeds))
    arms = [case.draw(generator, luck, is_better) for is_better in (False, differs)]
    return [np.broadcast_to(arm, (case.tracks, seeds)) for arm in arms]


def gain_by_seed(case: Case, baseline: Floats, idea: Floats) -> Floats:
    return np.mean([gains(*pair, case.higher_is_better) for pair in zip(baseline, idea, strict=True)], axis=0)


def measure(case: Case, experiments: int, generator: np.random.Generator) -> list[str]:
    truth = gain_by_seed(case, *scores(case, generator, SEEDS_FOR_THE_TRUTH, differs=True)).mean()
    covered, false_mean, false_track = [], [], []
    for _ in range(experiments):
        low, high = mean_gain(
            SeedValues.of(gain_by_seed(case, *scores(case, generator, SUITE_SEEDS, True)))
        ).ci95
        covered.append(low <= truth <= high)
        baseline, idea = scores(case, generator, SUITE_SEEDS, differs=False)
        false_mean.append(rejects(np.zeros(SUITE_SEEDS), gain_by_seed(case, baseline, idea), ALPHA))
        # Holm's procedure rejects anything exactly when the least p passes its first threshold.
        false_track.append(
            any(rejects(*pair, ALPHA / case.tracks) for pair in zip(baseline, idea, strict=True))
        )
    return [f"{truth:+.0%}", rate(covered), rate(false_mean), rate(false_track)]


def main(experiments: int) -> None:
    generator = np.random.default_rng(0)
    print(
        f"{experiments:,} simulated suites of {SUITE_SEEDS} seeds for each figure, with its 95% interval.\n"
    )
    show("Tracks", "True gain", "Coverage", "False, across tracks", "False, on any track")
    show(*["---"] * 5)
    for case in CASES:
        show(case.name, *measure(case, experiments, generator))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=4000)
    main(parser.parse_args().experiments)
