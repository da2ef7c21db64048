"""Goes through the sizes. What stops one point, or one arm at it, stops nothing else."""

import contextlib
import gc
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bench.core.errors import InputError, TooLarge
from bench.core.record import Json, json_safe
from bench.experiment.plan import Plan
from bench.experiment.provenance import provenance_of
from bench.experiment.restore import stored_setting
from bench.experiment.running import execute
from bench.experiment.tuning.space import space_for
from bench.report.view import View
from bench.stats.holm import holm, levelled
from bench.training.devices.placement import choose_placement
from bench.workflows.scale.cost import cost_of
from bench.workflows.scale.record import DONE, FAILED, REFUSED, Measured, Obstacle, Point, Scaling, Score
from bench.workflows.scale.request import Request


def progress_of(request: Request, folder: Path, announce: Callable[[str], None]) -> Iterator[Scaling]:
    """The record before the first point, and again after each. Each point's report is saved in `folder`."""
    record = _begun(request)
    yield record
    for at, (value, plan) in enumerate(request.plans.items()):
        announce(f"{request.over} {value} ({at + 1} of {len(request.plans)})")
        place = None if request.cost_only else folder / f"{request.over}={value}"
        points = list(record.points)
        points[at] = _measured(points[at], plan, place)
        record = replace(record, points=_corrected(points))
        yield record


def _begun(request: Request) -> Scaling:
    plan = request.first
    where = provenance_of(plan, choose_placement())
    return Scaling(
        over=request.over,
        cost_only=request.cost_only,
        track=plan.track.name,
        metric=plan.track.metric.name,
        metric_direction=f"{'higher' if plan.track.metric.higher_is_better else 'lower'} is better",
        names={"baseline": plan.baseline.name, "idea": plan.idea.name},
        batch_size=plan.budget.batch_size,
        points=[Point(value=value, steps=each.budget.steps) for value, each in request.plans.items()],
        provenance={
            "study": request.study,
            "command": request.command,
            **{key: where[key] for key in ("track_version", "versions", "device", "precision")},
        },
    )


def _measured(point: Point, plan: Plan, place: Path | None) -> Point:
    obstacles: list[Obstacle] = []
    content = None
    if place is not None:
        with _noted(obstacles):
            report = execute(plan, progress=True)
            content = report.to_dict()
            point = _judged(point, View(content))
            point = replace(point, report=report.save(place).name)
    arms, of_run = {}, list(obstacles)
    for role, idea in (("baseline", plan.baseline), ("idea", plan.idea)):
        tuned = content[role] if content and content[role]["best_cfg"] else None
        setting = stored_setting(idea, tuned["best_cfg"]) if tuned else space_for(idea, plan.sweep).start
        arms[role] = Measured(setting=json_safe(setting), score=_score(tuned) if tuned else None)
        with _noted(obstacles):
            arms[role] = replace(arms[role], cost=cost_of(plan, idea, setting))
    if any(obstacle.status == REFUSED for obstacle in of_run):  # its estimate is the one that counts
        obstacles = [each for each in obstacles if each in of_run or each.status != REFUSED]
    statuses = {obstacle.status for obstacle in obstacles}
    status = FAILED if FAILED in statuses else REFUSED if statuses else DONE
    return replace(point, status=status, obstacles=list(dict.fromkeys(obstacles)), arms=arms)


@contextlib.contextmanager
def _noted(obstacles: list[Obstacle]) -> Iterator[None]:
    gc.collect()  # the estimates of memory assume that the last size's data is gone
    try:
        yield
    except TooLarge as error:
        obstacles.append(Obstacle(REFUSED, str(error), error.needed_bytes or None))
    except InputError as error:
        obstacles.append(Obstacle(FAILED, str(error)))
    except Exception as error:
        traceback.print_exc()
        obstacles.append(Obstacle(FAILED, f"{type(error).__name__}: {error}"))


def _score(arm: Json) -> Score:
    return Score(arm["mean"], arm["std"], arm["per_seed"])


def _judged(point: Point, view: View) -> Point:
    p_value = view.comparison["p_value"]
    return replace(
        point,
        practical_verdict=view.practical_verdict,
        p_value=None if p_value is None else levelled(p_value, view.comparison["alpha"]),
        warnings=list(dict.fromkeys(warning["code"] for warning in view.warnings)),
    )


def _corrected(points: Sequence[Point]) -> list[Point]:
    """Over all the sizes asked for, so that stopping at a good moment gains nothing."""
    adjusted = holm([1.0 if point.p_value is None else point.p_value for point in points])
    return [
        replace(point, p_holm=None if point.p_value is None else p_holm)
        for point, p_holm in zip(points, adjusted, strict=True)
    ]
