"""Runs a scaling study, one size after another. A failure of one point, or of one arm, stops no other."""

import contextlib
import gc
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from bench.core.errors import InputError, TooLarge
from bench.core.record import dumps, json_safe
from bench.core.verdict import FAILED, direction
from bench.core.warning import codes_of
from bench.experiment.backends.jax.backend import JaxPlan
from bench.experiment.fingerprint.changes import stored_setting
from bench.experiment.fingerprint.identity import provenance_of
from bench.experiment.steps import execute
from bench.experiment.tuning.space import space_for
from bench.report import files
from bench.report.arms import ArmRecord
from bench.report.document import html
from bench.report.provenance import PARTS, installed_versions
from bench.report.report import record_of
from bench.stats.family import holm
from bench.workflows.scale.cost import cost_of
from bench.workflows.scale.description import describe
from bench.workflows.scale.lead import lead_of
from bench.workflows.scale.rates import sensitivity_of
from bench.workflows.scale.record import (
    DONE,
    PAGE,
    REFUSED,
    SCALING,
    Measured,
    Obstacle,
    Point,
    PointScore,
    Scaling,
    StudyProvenance,
    read_scaling,
)
from bench.workflows.scale.request import ScalingRequest


def reserve(folder: Path, request: ScalingRequest) -> Path:
    """Saves the record with every point pending, which keeps any other study out of the folder."""
    with files.locked(folder):
        require_room(folder, request)
        _saved(_begun(request), folder)
    return folder


def run_study(request: ScalingRequest, folder: Path, announce: Callable[[str], None]) -> Scaling:
    """Runs a study in a reserved folder, and saves the record and the point's report after each point."""
    study = _begun(request)
    for at, (value, plan) in enumerate(request.plans.items()):
        announce(f"{request.over} {value} ({at + 1} of {len(request.plans)})")
        points = list(study.points)
        points[at] = _measured(
            points[at],
            plan,
            None if request.cost_only else folder / f"{request.over}={value}",
            request.over != "lr",
        )
        key, summary_of = ("sensitivity", sensitivity_of) if request.over == "lr" else ("lead", lead_of)
        summary = {key: summary_of(points, plan.backend.higher_is_better)}
        study = _saved(study.replace(points=_corrected(points), **summary), folder)
    return study


def require_room(folder: Path, request: ScalingRequest) -> None:
    """Refuses a folder with other content, since `confirm` takes all runs below a study as part of it."""
    files.require_writable(folder)
    if (folder / SCALING).is_file():
        if not _holds(folder, request):
            raise InputError(
                f"{folder} holds a {SCALING} that is damaged or of another study (the values, the settings "
                "or the code differ). Choose another `out`, or delete that folder."
            )
    elif any(not path.name.startswith(".") for path in folder.glob("*")):
        raise InputError(f"{folder} is not empty, and a scaling study needs its own. Choose another `out`.")


def _holds(folder: Path, request: ScalingRequest) -> bool:
    """Whether the folder holds this same study.

    An upgrade changes a study's fingerprint. Its reports then tell whether the user's code is the same.
    """
    with contextlib.suppress(InputError):
        earlier = read_scaling(folder / SCALING).provenance
        if earlier.study == request.study or earlier.versions == installed_versions():
            return earlier.study == request.study
        places = {folder / f"{request.over}={value}": plan for value, plan in request.plans.items()}
        reports = [files.require_room(place, provenance_of(plan)) for place, plan in places.items()]
        is_built_in = not any(map(provenance_of(request.first).is_users, PARTS))
        return request.is_spelled_by(earlier.command) and (is_built_in or any(reports))
    return False


def _saved(study: Scaling, folder: Path) -> Scaling:
    files.write_files(folder, {SCALING: dumps(study.to_dict()), PAGE: html.write(describe(study))})
    return study


def _begun(request: ScalingRequest) -> Scaling:
    plan, where = request.first, provenance_of(request.first)
    return Scaling(
        over=request.over,
        cost_only=request.cost_only,
        track=str(plan.backend.track.name),
        metric=plan.backend.metric,
        metric_direction=direction(plan.backend.higher_is_better),
        judge=plan.backend.judge.by,
        names={"baseline": plan.baseline.name, "idea": plan.idea.name},
        batch_size=int(plan.backend.budget.batch_size),
        points=[
            Point(value=value, steps=int(each.backend.budget.steps)) for value, each in request.plans.items()
        ],
        provenance=StudyProvenance(
            study=request.study,
            command=request.command,
            track_version=where.track_version,
            versions=where.versions,
            device=where.device,
            precision=where.precision,
        ),
    )


def _measured(point: Point, plan: JaxPlan, place: Path | None, has_costs: bool) -> Point:
    obstacles: list[Obstacle] = []
    run = None
    if place is not None:
        with _noted(obstacles):
            run = record_of(report := execute(plan, progress=True))
            p_value = None if run.is_invalid else run.comparison.levelled_p
            point = point.replace(
                practical_verdict=run.verdict.practical, p_value=p_value, warnings=codes_of(run.warnings)
            )
            trivial = None if run.judge else next(iter(run.references.values()), None)
            point = point.replace(report=report.save(place).name, trivial=trivial)
    arms, of_run = {}, list(obstacles)
    for role, idea in (("baseline", plan.baseline), ("idea", plan.idea)):
        tuned = run.arms[role] if run and not run.is_invalid else None
        setting = (
            stored_setting(idea, tuned.costliest_cfg) if tuned else space_for(idea, plan.backend.sweep).start
        )
        arms[role] = Measured(setting=json_safe(setting))
        if run and tuned:
            arms[role] = _scored(arms[role], tuned, run.seeds)
        if has_costs:
            with _noted(obstacles):
                arms[role] = arms[role].replace(cost=cost_of(plan, idea, setting))
    if any(obstacle.status == REFUSED for obstacle in of_run):  # its estimate is the one that counts
        obstacles = [each for each in obstacles if each in of_run or each.status != REFUSED]
    statuses = {obstacle.status for obstacle in obstacles}
    status = FAILED if FAILED in statuses else REFUSED if statuses else DONE
    return point.replace(status=status, obstacles=list(dict.fromkeys(obstacles)), arms=arms)


def _scored(measured: Measured, arm: ArmRecord, seeds: Sequence[int]) -> Measured:
    diverged = [at for at, seed in enumerate(seeds) if seed in arm.diverged]
    score = PointScore(
        mean=arm.mean, std=arm.std, per_seed=arm.per_seed, diverged=diverged, jackknife=arm.jackknife
    )
    chosen = [] if arm.lr_is_fixed else arm.per_seed_cfg or filter(None, [arm.best_cfg])
    return measured.replace(score=score, rates=[float(setting["lr"]) for setting in chosen])


@contextlib.contextmanager
def _noted(obstacles: list[Obstacle]) -> Iterator[None]:
    gc.collect()  # the estimates of memory assume that the last size's data is gone
    try:
        yield
    except TooLarge as error:
        obstacles.append(
            Obstacle(status=REFUSED, message=str(error), needed_bytes=error.needed_bytes or None)
        )
    except InputError as error:
        obstacles.append(Obstacle(status=FAILED, message=str(error)))
    except Exception as error:
        traceback.print_exc()
        obstacles.append(Obstacle(status=FAILED, message=f"{type(error).__name__}: {error}"))


def _corrected(points: Sequence[Point]) -> list[Point]:
    """Applies Holm's correction over all requested sizes, so that stopping early gains nothing."""
    adjusted = holm([point.p_value for point in points])
    return [point.replace(p_holm=each.p_holm) for point, each in zip(points, adjusted, strict=True)]
