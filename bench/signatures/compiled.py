"""Measures a list of signatures on one architecture, seed by seed, in float64."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.model import Network, Output, Weights
from bench.core.signature import ComplexValue, NotMeasurable, Signature
from bench.core.types import PyTree
from bench.signatures.precision import call_in_float64, wide_type, widened_shape
from bench.signatures.probe import Probe
from bench.training.data import Data
from bench.training.devices.placement import host_device
from bench.training.lane import DIAGNOSTICS, Job, Lane
from bench.training.programs import Programs
from bench.training.runtime import Runtime, numerics

PROBE_EXAMPLES = 16
# Raised by a `measure` that uses NumPy or Python's `if` on its values; it then runs uncompiled.
NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


class CompiledSignatures:
    """A list of signatures, compiled into one program for one architecture.

    `obstacles` maps a signature's index to the error that prevents measuring it on this model.
    """

    def __init__(self, signatures: Sequence[Signature], programs: Programs, data: Data, runtime: Runtime):
        self.signatures = signatures
        self.obstacles: dict[int, Exception] = {}
        self._job, self._data, self._runtime = programs.job, data, runtime
        self._uncompiled: list[int] = []
        x = jax.eval_shape(self._inputs, data.source, data.shapes("validation"))
        arguments = (programs.lane, programs.progress.learner.weights, programs.progress.diagnostics, x)
        with _in_float64():
            shapes = jax.tree.map(widened_shape, arguments)
            self._program = runtime.compile(self._measure_all, *shapes, device=host_device())
            for at in self._uncompiled:
                try:
                    require_real(signatures[at], self._job, *shapes)
                except ComplexValue as error:
                    self.obstacles[at] = error

    def measure(
        self, lane: Lane, weights: Weights, diagnostics: np.ndarray, examples: PyTree
    ) -> dict[int, float]:
        """The worst value of each measurable signature on one trained model, by the signature's index."""
        x = self._inputs(self._data.track.source, examples)
        arguments = jax.tree.map(_widened, (lane, weights, diagnostics, x))

        def compiled_values() -> list[tuple[int, Any]]:
            return [(at, value.tolist()) for at, value in self._program.ready()(*arguments).items()]

        with _in_float64():
            found = self._runtime.measured(self._program, arguments, compiled_values)
            values = {at: np.asarray(value) for at, value in found}
            if self._uncompiled:
                probe = probe_of(self._job, *jax.tree.map(jnp.asarray, arguments))
                for at in self._uncompiled:
                    try:
                        values[at] = np.asarray(measured(self.signatures[at], probe))
                    except Exception as error:  # a failing measure must not waste the finished training
                        self.obstacles[at] = error
        return {at: self.signatures[at].worst(value) for at, value in values.items()}

    def _inputs(self, source: PyTree, examples: PyTree) -> Array:
        return self._data.track.batch(
            source, jax.tree.map(lambda column: column[:PROBE_EXAMPLES], examples)
        ).x

    def _measure_all(self, *arguments: PyTree) -> dict[int, Array]:
        probe, values = probe_of(self._job, *arguments), {}
        for at, signature in enumerate(self.signatures):
            try:
                values[at] = measured(signature, probe)
            except NEEDS_VALUES:
                self._uncompiled.append(at)
            except Exception as error:  # a claim written for the idea need not fit the baseline
                self.obstacles[at] = error
        return values


def probe_of(job: Job, lane: Lane, weights: Weights, diagnostics: Array, x: Array) -> Probe:
    setting = {**job.idea.defaults, **job.setting(lane)}
    columns = dict(zip(DIAGNOSTICS, diagnostics.T, strict=True))
    predictor = replace(job.predictor(lane), network=_network_in_float64(job, lane))
    return Probe(predictor, weights, x, setting, columns)


def measured(signature: Signature, probe: Probe) -> Array:
    return signature.real(jnp.asarray(signature.measure(probe))).astype(jnp.float64)


def require_real(signature: Signature, job: Job, *shapes: PyTree) -> None:
    """Refuses an untraceable measure whose result is complex, by running it on random values."""
    try:
        with np.errstate(all="ignore"):
            values = signature.measure(probe_of(job, *_invented(shapes)))
    except Exception:  # on trained weights it may well run
        return
    signature.real(values)


def _network_in_float64(job: Job, lane: Lane) -> Network:
    def run(training: bool, lane: Lane, weights: Weights, x: Array, key: Array) -> Output:
        return job.predictor(lane).network.apply(weights, x, key=key, training=training)

    def apply(weights: Weights, x: Array, *, key: Array, training: bool) -> Output:
        return call_in_float64(functools.partial(run, training), lane, weights, x, key)

    def step(lane: Lane, *arguments: PyTree) -> PyTree:
        recurrence: Any = job.predictor(lane).network.recurrence
        return recurrence.step(*arguments)

    network = job.predictor(lane).network
    recurrence = network.recurrence and replace(
        network.recurrence, step=functools.partial(call_in_float64, step, lane)
    )
    return replace(network, apply=apply, recurrence=recurrence)


def describe(obstacle: Exception) -> str:
    first_line = str(obstacle).strip().partition("\n")[0]
    return first_line if isinstance(obstacle, NotMeasurable) else f"{type(obstacle).__name__}: {first_line}"


@contextlib.contextmanager
def _in_float64() -> Iterator[None]:
    """Computes in float64 on the CPU, since TPUs have no float64 and only the CPU has every factorisation."""
    with numerics(float64=True), jax.default_device(host_device()):
        yield


def _widened(leaf: Any) -> np.ndarray:
    return np.asarray(leaf, wide_type(leaf.dtype))


def _invented(shapes: PyTree) -> PyTree:
    """Random values that stand in for a trained model before training."""
    generator = np.random.default_rng(0)

    def draw(leaf: Any) -> Array:
        is_float = jnp.issubdtype(leaf.dtype, jnp.inexact)
        return jnp.asarray(is_float * generator.normal(0, 0.3, leaf.shape), leaf.dtype)

    return jax.tree.map(draw, shapes)
