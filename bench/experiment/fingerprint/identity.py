"""An experiment's fingerprint: a hash of its config, its claims, and the programs that it runs.

As in the store, code is known by the program that it lowers to, so moving or tidying it changes nothing.
"""

import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bench.core.idea import Idea
from bench.core.protocol import Protocol
from bench.core.record import Json, canonical, json_safe
from bench.core.track import Track
from bench.core.types import PyTree, Setting
from bench.experiment.backends.jax.backend import JaxPlan
from bench.experiment.command import command_for
from bench.experiment.fingerprint.source_hashes import file_hashes, object_hashes, source_hashes
from bench.experiment.tuning.space import space_for
from bench.report.provenance import (
    PARTS,
    Config,
    Device,
    FrozenArm,
    Precision,
    Provenance,
    installed_versions,
)
from bench.training import lane
from bench.training.cache import COMPILED, private_cache
from bench.training.compilation.identity import digest, digest_of_arrays, program_hash
from bench.training.data import SEED
from bench.training.devices.placement import choose_placement
from bench.training.lane import Job, Lane
from bench.training.runtime import numerics
from bench.training.trainer import job_for

# No config can spell frozen settings. Not `python -m`, which would import from the report's folder.
_RERUN = "pairedbench rerun bench_report.json"


def provenance_of(plan: JaxPlan) -> Provenance:
    config, devices, sources = config_of(plan), choose_placement().devices, source_hashes(plan)
    objects = [part for part in PARTS if part not in plan.backend.named]
    return Provenance(
        experiment=experiment_id(plan),
        config=Config.parse(config | {"ablate": bool(plan.backend.ablate)}, "The config"),
        ablate_on_win=plan.backend.ablate is None,
        python_objects=objects,
        command=_RERUN if plan.frozen else None if objects else command_for(config),
        frozen=[FrozenArm(role=kind, name=name) for kind, name, _ in plan.frozen],
        track_version=json_safe(plan.backend.track.version),
        idea_source_hash=sources["idea"],
        model_source_hash=sources["model"],
        track_source_hash=sources["track"],
        file_hashes=file_hashes(plan),
        object_hashes=object_hashes(plan),
        program_hashes=program_hashes(plan),
        versions=installed_versions(),
        device=Device(
            platform=devices[0].platform,
            kind=devices[0].device_kind,
            count=len(devices),
            hosts=len({device.process_index for device in devices}),
        ),
        precision=Precision(matmul=plan.backend.matmul, deterministic=plan.backend.deterministic),
    )


def experiment_id(plan: JaxPlan) -> str:
    code: dict[str, Any] = dict(program_hashes(plan))
    for part in set(PARTS) - set(code):  # it calls something that its program does not show
        code[part] = [hashes(plan).get(part) for hashes in (source_hashes, file_hashes, object_hashes)]
        code[part].append(object_hashes(plan).get(f"{part}_imports"))
    arms = [_declared(arm) for arm in (plan.baseline, plan.idea)]
    track = plan.backend.track.name, plan.backend.track.version, plan.backend.track.data, plan.backend.budget
    frozen = [(kind, name, choice.shared) for kind, name, choice in plan.frozen]
    return digest(canonical([config_of(plan), code, arms, track, frozen]))[:16]


def arm_hash(plan: JaxPlan, idea: Idea, setting: Setting) -> str | None:
    """The hash of an arm's initialisation, step and scoring at one setting, under the default protocol."""
    track = plan.backend.track
    with numerics(), contextlib.suppress(Exception):  # the run itself reports a faulty model
        job, one_lane = job_for(idea, setting, track, Protocol(), track.budget)
        step, key = functools.partial(_one_step, job), (idea, repr(job.architecture))
        program = _hashed(plan, key, step, track.source, one_lane)
        return program and digest(program, digest_of_arrays(one_lane))[:16]
    return None


def track_hash(plan: JaxPlan) -> str | None:
    """The hash of a track's data, references and readings. Its head, loss and metric are in `arm_hash`."""
    track = plan.backend.track
    readings: list[Any] = [track.readings.tally, track.readings.finish] if track.readings else []
    readings += [track.metric.finish] if track.metric.in_numpy else []
    judges = [track.metric.higher_is_better, *track.references, *map(_text_of, track.references.values())]
    with numerics(), contextlib.suppress(Exception):  # the run itself reports a faulty track
        program = _hashed(plan, track, functools.partial(_examples, track), SEED)
        rest = digest_of_arrays(track.source), canonical([*judges, *map(_text_of, readings)])
        return program and digest(program, *rest)[:16]
    return None


def config_of(plan: JaxPlan) -> Json:
    """The resolved config, under the command line's keys."""
    own_names = {"idea": plan.idea.name, "model": plan.baseline.name, "track": plan.backend.track.name}
    return json_safe(
        {
            **{
                part: _nan_as_text(plan.backend.named.get(part, {"name": name}))
                for part, name in own_names.items()
            },
            # Without the usual optimiser, so that an experiment from before that choice is the same one.
            "protocol": dict(
                item
                for item in asdict(plan.protocol).items()
                if item not in (("optimizer", "adamw"), ("range_share", 1))
            ),
            "sweep": asdict(plan.backend.sweep),
            "seeds": plan.seeds_as_asked,
            **(
                {"judge": plan.backend.judge.by, "target": plan.backend.judge.target}
                if plan.backend.judge.is_cost
                else {}
            ),
            "match": plan.backend.match,
            "ablate": plan.backend.ablate,
            "margin": plan.margin,
            "effect": plan.effect,
            "matmul": plan.backend.matmul,
            "deterministic": plan.backend.deterministic,
        }
    )


def _nan_as_text(value: Any) -> Any:
    """Options with NaN and infinity as words, since strict JSON would confuse them with null."""
    if isinstance(value, Mapping):
        return {key: _nan_as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_nan_as_text, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def program_hashes(plan: JaxPlan) -> dict[str, str]:
    """The hashes of the track, and of both arms where tuning starts. The idea's covers its claims."""
    arms = {"idea": plan.idea, "model": plan.baseline}
    hashes = {
        part: arm_hash(plan, arm, space_for(arm, plan.backend.sweep).start) for part, arm in arms.items()
    }
    hashes["idea"] = hashes["idea"] and digest(hashes["idea"], canonical(_claims(plan.idea)))[:16]
    return {part: found for part, found in {**hashes, "track": track_hash(plan)}.items() if found}


def _declared(arm: Idea) -> list[Any]:
    return [arm.name, arm.grid, arm.fixed, arm.claim, _claims(arm)]


def _claims(arm: Idea) -> list[Any]:
    """An arm's signatures, ablation and identities, hashed so that a changed bound is a new experiment."""
    signatures = [(each.name, each.low, each.high, _text_of(each.measure)) for each in arm.signatures]
    return [signatures, arm.ablation, arm.identities and _text_of(arm.identities)]


def _text_of(function: Any) -> Any:
    """Text that identifies code outside the hashed programs: a user's source, or a built-in's name."""
    if isinstance(function, functools.partial):
        arguments = [_text_of(each) if callable(each) else each for each in function.args]
        return [_text_of(function.func), arguments, function.keywords]
    if not str(getattr(function, "__module__", "")).startswith("bench."):
        with contextlib.suppress(OSError, TypeError):  # that it has no source
            return inspect.getsource(function)
    return getattr(function, "__name__", type(function).__name__)


def _hashed(plan: JaxPlan, key: object, function: Callable[..., PyTree], *shapes: PyTree) -> str | None:
    if key not in plan.backend.hashed:
        plan.backend.hashed[key] = program_hash(
            function, *shapes, cache=private_cache(COMPILED) if plan.cache else None
        )
    return plan.backend.hashed[key]


def _examples(track: Track, seed: Array) -> PyTree:
    key = jax.random.key(seed, impl="threefry2x32")
    return {split: track.generate(key, split, count) for split, count in track.budget.counts.items()}


def _one_step(job: Job, source: PyTree, one_lane: Lane) -> PyTree:
    shapes = jax.eval_shape(lambda: job.track.generate(jax.random.key(0), "train", job.budget.n_train))
    examples = jax.tree.map(lambda column: jnp.zeros(column.shape, column.dtype), shapes)
    learner = lane.start(job, source, one_lane, examples).learner
    batch = job.track.batch(source, jax.tree.map(lambda column: column[: job.budget.batch_size], examples))
    stepped = lane.step(job, learner, one_lane, batch, jnp.int32(0))
    return stepped, lane.evaluate(job, source, one_lane, examples, learner.weights)
