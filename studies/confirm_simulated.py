"""How many good ideas `confirm` finds among useless ones, on simulated screens whose truth is known.

python -m studies.confirm_simulated [--screens 500] [--rows 0 1 ...]

The shortlist, the number of seeds and the decision are the command's own functions.
"""

import argparse
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.report.arms import ArmRecord
from bench.report.record import RunRecord
from bench.stats import signflip
from bench.stats.comparison import ALPHA, Comparison, verdict_of
from bench.stats.signflip import Floats
from bench.workflows.confirm.record import CONFIRMED
from bench.workflows.confirm.selection import decide, seed_count, shortlist
from bench.workflows.saved_runs import SavedRun
from studies.calibration_simulated import Draw, normal, rate, show, with_bad_runs

IDEAS, SCREEN_SEEDS = 100, 8


@dataclass(frozen=True)
class Scenario:
    name: str
    good: int
    effect: float  # in standard deviations of a paired difference
    draw: Draw = normal  # of one score, with variance 1
    draw_useless: Draw | None = None  # where a useless idea has the baseline's mean, but another shape
    tuning_luck: float = 0.0  # the spread, in the unit of `effect`, of what a chosen setting does to an arm
    retunes: bool = True  # whether each new seed draws that luck again


def skewed(generator: np.random.Generator, shape: tuple[int, int]) -> Floats:
    return generator.lognormal(size=shape) / math.sqrt(math.e**2 - math.e)


SCENARIOS = (
    Scenario("none", 0, 0.0),
    *(Scenario(f"5, better by {effect:g}", 5, effect) for effect in (0.5, 0.75, 1.0, 1.5)),
    Scenario("5, better by 1; log-normal scores", 5, 1.0, skewed),
    Scenario("5, better by 1; useless ideas have rare bad runs", 5, 1.0, normal, with_bad_runs(0.1, 5)),
    *(
        Scenario(f"5, better by 1; tuning luck of {luck}{flag}", 5, 1.0, tuning_luck=luck, retunes=not flag)
        for flag in (", `--no-retune`", "")
        for luck in (0.1, 0.25)
    ),
)


def experiments(
    ideas: list[int], seeds: int, leads: Floats, scenario: Scenario, generator: np.random.Generator
) -> list[RunRecord]:
    """As much of each report as the functions read. All ideas meet the same runs of the baseline."""
    baseline, *arms = scenario.draw(generator, (1 + len(ideas), seeds))
    reports = []
    for idea, losses in zip(ideas, arms, strict=True):
        if scenario.draw_useless and idea >= scenario.good:
            losses = scenario.draw_useless(generator, (1, seeds))[0]
        diffs = losses - leads[idea] * math.sqrt(2) - baseline
        delta, p_value = float(diffs.mean()), signflip.p_value(diffs)
        verdict = verdict_of(p_value <= ALPHA, delta, higher_is_better=False)
        comparison = Comparison(delta_mean=delta, p_value=p_value, verdict=verdict)
        arm = ArmRecord(name=str(idea))
        reports.append(RunRecord(bench_version=2, baseline=ArmRecord(), idea=arm, comparison=comparison))
    return reports


def one_screen(scenario: Scenario, generator: np.random.Generator) -> tuple[int, int, bool, bool]:
    """Good ideas shortlisted and confirmed; whether a useless one is confirmed, and wins in the screen."""
    # The screen shares one setting among its seeds. Freezing it keeps its luck for the second run.
    luck = scenario.tuning_luck * generator.standard_normal(1 + IDEAS)
    leads = scenario.effect * (np.arange(IDEAS) < scenario.good) + luck[1:] - luck[0]
    screen = experiments(list(range(IDEAS)), SCREEN_SEEDS, leads, scenario, generator)
    chosen = [int(run.record.idea.name) for run in shortlist([SavedRun(Path(), each) for each in screen])]
    seeds = seed_count(len(chosen)) if chosen else 0
    if scenario.retunes and scenario.tuning_luck:
        luck = scenario.tuning_luck * generator.standard_normal((1 + IDEAS, seeds))
        leads = scenario.effect * (np.arange(IDEAS) < scenario.good)[:, None] + luck[1:] - luck[0]
    again = experiments(chosen, seeds, leads, scenario, generator) if chosen else []
    passed = [idea for idea, each in zip(chosen, decide(again), strict=True) if each.outcome == CONFIRMED]
    useless = [report.comparison for report in screen[scenario.good :]]
    return (
        sum(idea < scenario.good for idea in chosen),
        sum(idea < scenario.good for idea in passed),
        any(idea >= scenario.good for idea in passed),
        any(each.p_value <= ALPHA and each.delta_mean < 0 for each in useless),
    )


def main(screens: int, rows: list[int]) -> None:
    print(f"{screens:,} screens of {IDEAS} ideas on {SCREEN_SEEDS} seeds for each row, with 95% intervals.\n")
    show("Good ideas", "Shortlisted", "Confirmed", "A useless one is confirmed", "One wins in the screen")
    show(*["---"] * 5)
    for row in rows:
        generator = np.random.default_rng(row)
        listed, found, false, naive = zip(
            *(one_screen(SCENARIOS[row], generator) for _ in range(screens)), strict=True
        )
        error = 1.96 * np.std(found, ddof=1) / math.sqrt(screens)
        means = f"{np.mean(listed):.2f}", f"{np.mean(found):.2f} ± {error:.2f}"
        show(SCENARIOS[row].name, *means, rate(false), rate(naive))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screens", type=int, default=500)
    parser.add_argument("--rows", type=int, nargs="+", default=range(len(SCENARIOS)))
    given = parser.parse_args()
    main(given.screens, list(given.rows))
