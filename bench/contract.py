"""What every model owes the kit, checked in seconds on a few examples of a track.

>>> broken = [clause for clause in check_contract(idea, track) if not clause.passed]
"""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.idea import REQUIRED, Idea
from bench.core.model import Weights
from bench.core.protocol import FIRST_TUNING_SEED, Protocol
from bench.core.signature import TooShort
from bench.core.sweep import RECIPE_KEYS, Sweep
from bench.core.track import Batch, Track
from bench.core.types import PyTree, Setting
from bench.errors import InputError, blamed_on
from bench.signatures.instrument import NEEDS_VALUES, widened_shape
from bench.signatures.invariants import causality
from bench.signatures.probe import Probe
from bench.training import lane
from bench.training.lane import DIAGNOSTICS, Job, Lane, Learner
from bench.training.runtime import numerics
from bench.training.streams import Stream
from bench.tuning.space import space_for

EXAMPLES = 4
STEPS = 40
LEAST_FALL = 0.05  # of the first loss
TOLERANCE = 1e-3  # relative to the outputs' size; well above float32's rounding


@dataclass(frozen=True)
class Clause:
    """One check's outcome.

    Attributes:
        message: What was seen and, after a failure, what to change.
        required: False where a failure does not bar the model from this track.
    """

    name: str
    passed: bool
    message: str
    required: bool = True


class Evidence(NamedTuple):
    repeat_gap: Array
    mapping_gap: Array
    leak: Array
    diagnostics: Array
    model_moved: Array


def check_shapes(idea: Idea, track: Track, setting: Setting | None = None) -> Clause:
    """The first clause alone: the model builds, and a training step traces. Nothing is compiled."""
    try:
        with numerics(), blamed_on(idea.name):
            job, one_lane = _job(idea, track, setting)
            examples = jax.eval_shape(functools.partial(_generate, track))
            jax.eval_shape(functools.partial(_train, job), track.source, one_lane, examples)
    except InputError as error:
        return Clause("shapes", False, str(error))
    return _fits(track)


def check_contract(idea: Idea, track: Track, setting: Setting | None = None) -> list[Clause]:
    """Checks shapes, determinism, finite gradients, causality, vmapped against looped, and the loss.

    A model that cannot be traced fails on `shapes`, and that is then the only clause returned.

    Args:
        setting: Hyperparameters, in place of those that tuning starts from.
    """
    try:
        with numerics(), blamed_on(idea.name):
            job, one_lane = _job(idea, track, setting)
            gather, rate = _quickly(_gather, job), one_lane.traced["lr"]
            # A rate that is too high for a model is no fault of the model's, so it gets one lower.
            for tried in (rate,) if "lr" in (setting or {}) else (rate, rate / np.float32(3)):
                one_lane = one_lane._replace(traced={**one_lane.traced, "lr": tried})
                arguments = (track.source, one_lane, _examples(track))
                seen = jax.device_get(gather(*arguments))
                if _learning(seen, float(tried)).passed:
                    break
            clauses = [
                _fits(track),
                _determinism(seen),
                _gradients(seen, lambda: _quickly(_finite_gradients, job)(*arguments)),
                _causality(seen, track),
                _mapping(seen),
                _learning(seen, float(one_lane.traced["lr"])),
            ]
    except InputError as error:
        return [Clause("shapes", False, str(error))]
    return clauses


def check_signatures(idea: Idea, track: Track) -> Clause:
    """Each signature's `measure` traces in float64. Its bounds can be judged only after training."""
    try:
        with numerics(), blamed_on(idea.name):
            job, one_lane = _job(idea, track, None)
            examples = jax.eval_shape(functools.partial(_generate, track))
            progress = jax.eval_shape(functools.partial(lane.start, job), track.source, one_lane, examples)
            x = jax.eval_shape(track.batch, track.source, examples).x
        shapes = jax.tree.map(widened_shape, (one_lane, progress.learner.weights, progress.diagnostics, x))
        with numerics(float64=True), blamed_on(idea.name):
            jax.eval_shape(functools.partial(_measure, job), *shapes)
    except InputError as error:
        return Clause("signatures", False, str(error))
    names = ", ".join(signature.name for signature in idea.signatures)
    return Clause("signatures", True, f"A run will measure: {names}.")


def _measure(job: Job, one_lane: Lane, weights: Weights, diagnostics: Array, x: Array) -> None:
    setting = {**job.idea.defaults, **job.setting(one_lane)}
    columns = dict(zip(DIAGNOSTICS, diagnostics.T, strict=True))
    probe = Probe(job.predictor(one_lane), weights, x, setting, columns)
    for signature in job.idea.signatures:
        # One that needs values, as NumPy does, runs uncompiled after training.
        with blamed_on(f"The signature {signature.name!r}"), contextlib.suppress(TooShort, *NEEDS_VALUES):
            jnp.asarray(signature.measure(probe), jnp.float64)


def _job(idea: Idea, track: Track, setting: Setting | None) -> tuple[Job, Lane]:
    if idea.build is None:
        raise InputError(f"{idea.name} has no model of its own. Give it the baseline's `build` first.")
    space = space_for(idea, Sweep())
    # The middle rate: at the lowest, a sound model's loss may hardly move in so few steps.
    rate = space.rates[(len(space.rates) - 1) // 2]
    chosen = {**space.start, "lr": rate, "weight_decay": 0.0, **(setting or {})}
    values = {**idea.defaults, **chosen}
    if missing := [name for name, value in values.items() if value is REQUIRED]:
        raise InputError(f"{idea.name} has no value for {missing[0]}. Give it a default, or a `grid`.")
    idea.call("build", chosen)  # from plain values, which a model can refuse and a tracer's it cannot
    traced = {name: np.float32(values[name]) for name in (*RECIPE_KEYS, *idea.traced)}
    architecture = {name: value for name, value in chosen.items() if name not in traced}
    budget = replace(track.budget, epochs=STEPS, batch_size=EXAMPLES, n_train=EXAMPLES)
    return Job(idea, architecture, track, Protocol(), budget), Lane(np.uint32(FIRST_TUNING_SEED), traced)


@functools.cache
def unoptimised() -> dict[str, Any]:
    """Compiler options for a program that runs for milliseconds, or none where XLA does not know them."""
    options: dict[str, Any] = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}
    try:
        jax.jit(lambda x: x).lower(np.float32(0)).compile(options)
    except jax.errors.JaxRuntimeError:
        return {}
    return options


def _quickly(function: Callable[..., PyTree], *fixed: Any) -> Callable[..., PyTree]:
    return jax.jit(functools.partial(function, *fixed), compiler_options=unoptimised())


def _generate(track: Track) -> PyTree:
    return track.generate(Stream.TRAIN.key(FIRST_TUNING_SEED), "train", EXAMPLES)


@functools.lru_cache(maxsize=8)
def _examples(track: Track) -> PyTree:
    with blamed_on(f"The track {track.name}"):
        return _quickly(_generate, track)()


def _train(job: Job, source: PyTree, one_lane: Lane, examples: PyTree) -> tuple[Learner, Learner, Array]:
    """The learner before and after the trainer's own step has run `STEPS` times on one batch."""
    first, batch = lane.start(job, source, one_lane, examples).learner, job.track.batch(source, examples)
    last, diagnostics = jax.lax.scan(
        lambda learner, number: lane.step(job, learner, one_lane, batch, number), first, jnp.arange(STEPS)
    )
    return first, last, diagnostics


def _gather(job: Job, source: PyTree, one_lane: Lane, examples: PyTree) -> Evidence:
    """Every measurement, in one program."""
    first, last, diagnostics = _train(job, source, one_lane, examples)
    x, predictor = job.track.batch(source, examples).x, job.predictor(one_lane)
    # Trained weights, since a gate that starts at zero hides what lies behind it; unless training failed.
    weights = jax.tree.map(
        lambda new, old: jnp.where(jnp.isfinite(new), new, old), last.weights, first.weights
    )
    lanes = jax.tree.map(lambda *both: jnp.stack(both), first.weights, weights)

    def one_by_one(weights: Weights) -> Array:
        return jax.lax.map(lambda example: predictor.predict(weights, example[None])[0], x)

    def together(lanes: Weights) -> Array:
        return jax.vmap(job.predictor(one_lane).predict, (0, None))(lanes, x)

    # Each call runs the model's Python again. Where that changes nothing, XLA merges the copies.
    again = lane.start(job, source, one_lane, examples).learner.weights
    mapped = together(lanes)
    repeat_gap = _gap((first.weights, mapped), (again, together(lanes)))
    probe = Probe(predictor, weights, x, job.setting(one_lane), {})
    return Evidence(
        repeat_gap=repeat_gap,
        mapping_gap=_gap(mapped, jax.lax.map(one_by_one, lanes)),
        leak=jnp.asarray(causality().measure(probe)),
        diagnostics=diagnostics,
        model_moved=_gap(first.weights.params["model"], last.weights.params["model"], empty=1.0) != 0,
    )


def _gap(one: PyTree, other: PyTree, empty: float = 0.0) -> Array:
    """The largest difference between two trees, relative to the size of the array that it is in."""
    pairs = zip(jax.tree.leaves(one), jax.tree.leaves(other), strict=True)
    gaps = [jnp.abs(1.0 * a - b).max() / (jnp.abs(a).max() + 1e-6) for a, b in pairs if a.size]
    return jnp.array(gaps or [empty]).max()


def _finite_gradients(job: Job, source: PyTree, one_lane: Lane, examples: PyTree) -> PyTree:
    """For each parameter, whether its first gradient is finite."""
    weights = lane.start(job, source, one_lane, examples).learner.weights
    batch: Batch = job.track.batch(source, examples)

    def loss(params: PyTree) -> Array:
        changed = weights._replace(params=params)
        y = job.predictor(one_lane).apply_batch(changed, batch.x, jax.random.key(0), training=True).y
        return jnp.where(batch.weights > 0, job.track.loss(y, batch.y), 0).sum()

    return jax.tree.map(lambda gradient: jnp.isfinite(gradient).all(), jax.grad(loss)(weights.params))


def _clause(name: str, passed: object, seen: str, remedy: str) -> Clause:
    return Clause(name, bool(passed), seen if passed else f"{seen} {remedy}")


def _within(name: str, gap: Array, most: float, seen: str, remedy: str) -> Clause:
    if np.isnan(gap):
        return Clause(name, False, "Its outputs are not finite, so this cannot be told. Mend that first.")
    return _clause(name, gap <= most, f"{seen} by {gap:.2g} of their size.", remedy)


def _fits(track: Track) -> Clause:
    return Clause("shapes", True, f"It maps (time, features) to (time, width) on {track.name}.")


def _determinism(seen: Evidence) -> Clause:
    return _within(
        "determinism",
        seen.repeat_gap,
        1e-5,
        "Built and run twice from one seed, weights and outputs differ",
        "Draw random numbers from the key that the model is given (in Flax, `self.param` or "
        "`self.make_rng`), not from NumPy or `random`, and keep no state in Python.",
    )


def _gradients(seen: Evidence, finite_by_parameter: Callable[[], PyTree]) -> Clause:
    finite = np.isfinite(seen.diagnostics[:, DIAGNOSTICS.index("gradient_norm")])
    if finite.all():
        return Clause("finite gradients", True, f"The gradient is finite in each of {STEPS} steps.")
    if finite[0]:
        message = f"The gradient overflows in step {finite.argmin() + 1}. Bound what grows, or lower `lr`."
        return Clause("finite gradients", False, message)
    names = [
        jax.tree_util.keystr(path, simple=True, separator="/")
        for path, is_finite in jax.tree.leaves_with_path(finite_by_parameter())
        if not is_finite
    ]
    return Clause(
        "finite gradients",
        False,
        f"The first gradient is not finite, for {', '.join(names[:4]) or 'the aux_loss'}"
        f"{' and more' if len(names) > 4 else ''}. Look for a root, norm, logarithm or division at 0, also "
        "in the unused branch of a `where`, and add a small number inside it.",
    )


def _causality(seen: Evidence, track: Track) -> Clause:
    clause = _within(
        "causality",
        seen.leak,
        TOLERANCE / 10,
        "When later inputs change, earlier outputs move",
        "So it cannot enter a track that scores every position. The usual causes are a mean or norm "
        "over time, attention without a causal mask, and a convolution padded on both sides.",
    )
    return replace(clause, required=track.needs_causality)


def _mapping(seen: Evidence) -> Clause:
    return _within(
        "vmapped equals looped",
        seen.mapping_gap,
        TOLERANCE,
        "Mapped over lanes and examples, and run one by one, predictions differ",
        "An example's prediction must not depend on its place in a batch. Give `__call__` a `training` "
        "argument, and use dropout, noise and batch statistics only while training.",
    )


def _learning(seen: Evidence, rate: float) -> Clause:
    if not seen.model_moved:
        message = (
            "No gradient reaches the model's parameters, so only the track's head learns. "
            "Look for `stop_gradient`, rounding or a comparison, and give it a straight-through gradient."
        )
        return Clause("the loss falls", False, message)
    first, last = seen.diagnostics[[0, -1], DIAGNOSTICS.index("loss")]
    return _clause(
        "the loss falls",
        last < first - LEAST_FALL * abs(first),
        f"In {STEPS} steps on one batch at lr={rate:.3g}, the loss goes from {first:.3g} to {last:.3g}.",
        "Check the sign of any hand-written gradient or optimiser and the size of the outputs, or put "
        "rates that suit the model in its `grid` under `lr`.",
    )
