"""Finds the width at which the baseline costs what the idea does."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from bench.core.errors import InputError
from bench.core.idea import Idea
from bench.core.judge import open_costs
from bench.core.text import number
from bench.core.types import Setting
from bench.core.verdict import BETTER, WORSE
from bench.experiment.backends.jax.arm import ModelArm
from bench.experiment.backends.jax.context import RunContext
from bench.stats.comparison import COST_TOLERANCE, cost_ratio

WIDEST = 4096
NEAREST_TRIED = 16  # a model may accept only some widths, such as multiples of its heads
MEASURES = ("params", "flops", "time")


@dataclass(frozen=True)
class Resized:
    """A baseline of the idea's cost, or why there is none."""

    baseline: Idea | None
    obstacle: str = ""


def costs_of(arm: ModelArm, measure: str) -> list[float]:
    """The cost of each seed's architecture. Its time is the fastest that any of its seeds measured."""
    if measure != "time":
        return [_counted(arm, lane.setting, measure) for lane in arm.lanes]
    timed = [(arm.spec.trainer.programs(lane.setting), lane.step_seconds) for lane in arm.lanes]
    return [
        programs.steps_per_batch * min(seconds for each, seconds in timed if each is programs)
        for programs, _ in timed
    ]


def _counted(arm: ModelArm, setting: Setting, measure: str) -> int:
    programs = arm.spec.trainer.programs(setting)
    return programs.parameters if measure == "params" else programs.batch_flops


def width_of(arm: ModelArm) -> object:
    return arm.setting.get("width", arm.spec.trainer.idea.defaults.get("width"))


def measures_to_match(context: RunContext, baseline: ModelArm, idea: ModelArm, verdict: str) -> list[str]:
    """The measures that were asked for, and those in which the winner has over 10% more than the loser."""
    request = context.plan.backend.match
    is_automatic = verdict in (BETTER, WORSE) and request != "none" and not context.plan.protocol.replays_v1
    winner, loser = (idea, baseline) if verdict == BETTER else (baseline, idea)

    def has_advantage(measure: str) -> bool:
        is_open = measure in open_costs(context.plan.backend.judge.by)
        return is_open and cost_ratio(costs_of(winner, measure), costs_of(loser, measure)) > COST_TOLERANCE

    return [m for m in MEASURES if request in (m, "all") or (is_automatic and has_advantage(m))]


def resize(context: RunContext, baseline: ModelArm, idea: ModelArm, measure: str) -> Resized:
    """Resizes the baseline to the cost of the idea's most expensive seed, so that no seed wins by size."""
    original, width = baseline.spec.trainer.idea, width_of(baseline)
    if not isinstance(width, int):
        return Resized(None, f"{original.name} has no `width` to adjust")

    def cost_at(width: int) -> float:
        setting = {**baseline.setting, "width": width}
        if measure != "time":
            return _counted(baseline, setting, measure)
        context.log.stage(f"{original.name}: timing width {width}")
        return baseline.spec.trainer.step_seconds(setting, baseline.seeds)

    # The time that came with a stored run was measured under another load.
    own = cost_at(width)
    is_timed = measure == "time"
    costs = costs_of(idea, measure)
    target = max(costs)
    if is_timed:
        target = idea.spec.trainer.step_seconds(idea.lanes[costs.index(target)].setting, idea.seeds)
    # A timing needs a compilation and a run, so it stops at the first width that will do.
    enough, most = (COST_TOLERANCE**0.5, 5) if is_timed else (1.0, 12)
    width, reached = closest_width(cost_at, {width: own}, target, enough, most)
    if not 1 / COST_TOLERANCE <= reached / target <= COST_TOLERANCE:
        return Resized(None, f"the nearest width, {width}, gives {number(reached / target)} times the idea's")
    fixed = {**original.fixed, **_held_architecture(baseline), "width": width}
    return Resized(replace(original, name=f"{original.name} (width {width})", fixed=fixed))


def _held_architecture(baseline: ModelArm) -> Setting:
    """The rest of the baseline's architecture, held fixed so that tuning cannot undo the match.

    A choice that varies between seeds at no cost, such as an activation, is still tuned.
    """
    typical = baseline.setting

    def is_free(name: str) -> bool:
        if all(lane.setting[name] == typical[name] for lane in baseline.lanes):
            return False
        changed = [{**typical, name: value} for value in baseline.spec.space.values[name]]
        costs = ([_counted(baseline, each, measure) for each in changed] for measure in ("params", "flops"))
        return all(max(each) <= COST_TOLERANCE**0.5 * min(each) for each in costs)

    architecture = baseline.spec.trainer.programs(typical).job.architecture
    return {name: value for name, value in architecture.items() if not is_free(name)}


def closest_width(
    cost_at: Callable[[int], float], known: dict[int, float], target: float, enough: float, most: int
) -> tuple[int, float]:
    """The width nearest to a target cost, and its cost.

    It uses the secant method on logarithms, since cost grows like a power of the width.
    """
    costs, refused = dict(known), set[int]()

    def distance(width: int) -> float:
        return abs(math.log(costs[width] / target))

    for _ in range(most):
        best, *others = sorted(costs, key=distance)
        if distance(best) <= math.log(enough):
            break
        power = math.log(costs[others[0]] / costs[best]) / math.log(others[0] / best) if others else 2.0
        guess = min(max(best * (target / costs[best]) ** (1 / max(power, 0.5)), 1), WIDEST)
        nearest = sorted(set(range(1, WIDEST + 1)) - refused, key=lambda width: abs(width - guess))
        tried = len(costs)
        for width in nearest[:NEAREST_TRIED]:
            try:
                costs[width] = costs[width] if width in costs else cost_at(width)
                break
            except InputError:
                refused.add(width)
        if len(costs) == tried:
            break
    best = min(costs, key=distance)
    return best, costs[best]
