"""Finds a model that reads the future or the padding, before training and after."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.errors import InputError
from bench.experiment.backends.jax.arm import ModelArm, ModelSpec
from bench.experiment.backends.jax.context import RunContext
from bench.experiment.checks import padding
from bench.experiment.checks.mechanism import SignatureChecker
from bench.signatures.invariants import causality
from bench.signatures.probe import Probe
from bench.signatures.training_mode import leak_in_training
from bench.training.programs import Programs
from bench.training.runtime import Program, shapes_of
from bench.training.trainer import Trained

_IN_EVALUATION = causality()


def _in_either_mode(probe: Probe) -> Array:
    """The larger leak of the two modes. Batch statistics do not count, as scoring uses running ones."""
    return jnp.fmax(jnp.asarray(_IN_EVALUATION.measure(probe)), leak_in_training(probe))


_CAUSALITY = replace(_IN_EVALUATION, measure=_in_either_mode)


class LeakTest:
    """Finds a model that reads the future in either mode, on a track where that would be cheating.

    It also refuses a model that reads the padding, whose score would depend on the longest sequence.
    """

    def __init__(self, context: RunContext):
        self._context, self._checker = context, SignatureChecker(context, [_CAUSALITY])
        self._track = context.plan.backend.track
        self._padding_tests: dict[Programs, Program] = {}

    def require_measurable(self, spec: ModelSpec) -> None:
        if self._track.needs_causality:
            self._checker.require_measurable(spec)

    def before_training(self, spec: ModelSpec) -> float | None:
        if not (self._track.needs_causality or self._track.length_of):
            return None
        self.require_measurable(spec)
        lane = spec.trainer.untrained(spec.space.start, self._context.plan.seeds[0])
        generator = np.random.default_rng(0)

        def shaken(leaf: np.ndarray) -> np.ndarray:
            """Adds noise to a weight, since a gate that starts at zero would hide the leak behind it."""
            is_float = jnp.issubdtype(leaf.dtype, jnp.floating)
            return (leaf + 0.05 * generator.normal(size=leaf.shape)).astype(leaf.dtype) if is_float else leaf

        weights = lane.weights._replace(params=jax.tree.map(shaken, lane.weights.params))
        return self._leak(spec, [Trained(lane.setting, lane.seed, weights, lane.diagnostics, math.nan)])

    def after_training(self, arm: ModelArm) -> float | None:
        """Tests the trained models, since tuning may have chosen an architecture that was not checked."""
        return self._leak(arm.spec, arm.lanes)

    def _leak(self, spec: ModelSpec, lanes: Sequence[Trained]) -> float | None:
        """How strongly later inputs move earlier outputs, or None if they do not."""
        leak = self._effect_of_the_future(spec, lanes) if self._track.needs_causality else None
        if leak is None and self._track.length_of:
            for lane in {spec.trainer.programs(lane.setting): lane for lane in lanes}.values():
                self._require_padding_unread(spec, lane)
        return leak

    def _effect_of_the_future(self, spec: ModelSpec, lanes: Sequence[Trained]) -> float | None:
        (effects,) = self._checker.measure(spec, lanes)
        if effects is None:
            raise InputError(f"{spec.name} does not run in float64, so its causality cannot be checked.")
        return max((effect for effect in effects if _CAUSALITY.excess(effect) > 0), default=None)

    def _require_padding_unread(self, spec: ModelSpec, lane: Trained) -> None:
        programs, examples = (
            spec.trainer.programs(lane.setting),
            self._context.data.examples(lane.seed, "train"),
        )
        arguments = self._track.source, spec.trainer.lane(lane.setting, lane.seed), examples, lane.weights
        if programs not in self._padding_tests:
            measure = functools.partial(padding.padding_effects, programs.job)
            self._padding_tests[programs] = self._context.runtime.compile(measure, *shapes_of(arguments))
        if (effect := float(self._padding_tests[programs].ready()(*arguments).model)) > padding.TOLERANCE:
            raise InputError(
                f"{spec.name} reads the padding after a short sequence: when that changes, its results move "
                f"by {effect:.2g} of their size. {padding.REMEDY}"
            )
