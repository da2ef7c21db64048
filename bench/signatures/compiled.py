"""Measures a list of signatures on one architecture, seed by seed, in float64."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bench.core.model import Weights
from bench.core.signature import NotMeasurable, Signature
from bench.core.types import PyTree
from bench.signatures.probe import Probe
from bench.training.data import Data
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
    """Signatures as one program for one architecture.

    `obstacles` says, by a signature's position, why this model cannot be measured with it.
    """

    def __init__(self, signatures: Sequence[Signature], programs: Programs, data: Data, runtime: Runtime):
        self.signatures = signatures
        self.obstacles: dict[int, Exception] = {}
        self._job, self._data = programs.job, data
        self._uncompiled: list[int] = []
        x = jax.eval_shape(self._inputs, data.source, data.shapes("validation"))
        arguments = (programs.lane, programs.progress.learner.weights, programs.progress.diagnostics, x)
        with _in_float64():
            self._program = runtime.compile(
                self._measure_all, *jax.tree.map(widened_shape, arguments), device=_cpu()
            )

    def measure(
        self, lane: Lane, weights: Weights, diagnostics: np.ndarray, examples: PyTree
    ) -> dict[int, float]:
        """Each measurable signature's worst value on one trained model, by its position."""
        x = self._inputs(self._data.track.source, examples)
        arguments = jax.tree.map(_widened, (lane, weights, diagnostics, x))
        with _in_float64():
            values = self._program.ready()(*arguments)
            if self._uncompiled:
                probe = probe_of(self._job, *jax.tree.map(jnp.asarray, arguments))
                for at in self._uncompiled:
                    try:
                        values[at] = np.asarray(self.signatures[at].measure(probe), np.float64)
                    except Exception as error:  # the training that is done must not be lost to it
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
                values[at] = jnp.asarray(signature.measure(probe), jnp.float64)
            except NEEDS_VALUES:
                self._uncompiled.append(at)
            except Exception as error:  # a claim written for the idea need not fit the baseline
                self.obstacles[at] = error
        return values


def probe_of(job: Job, lane: Lane, weights: Weights, diagnostics: Array, x: Array) -> Probe:
    setting = {**job.idea.defaults, **job.setting(lane)}
    columns = dict(zip(DIAGNOSTICS, diagnostics.T, strict=True))
    return Probe(job.predictor(lane), weights, x, setting, columns)


def describe(obstacle: Exception) -> str:
    first_line = str(obstacle).strip().partition("\n")[0]
    return first_line if isinstance(obstacle, NotMeasurable) else f"{type(obstacle).__name__}: {first_line}"


@contextlib.contextmanager
def _in_float64() -> Iterator[None]:
    with numerics(float64=True), jax.default_device(_cpu()):
        yield


def _cpu() -> Any:
    """TPUs have no float64, and only the CPU has every factorisation."""
    return jax.local_devices(backend="cpu")[0]


def _wide_type(dtype: Any) -> Any:
    return np.promote_types(dtype, np.float64) if jnp.issubdtype(dtype, jnp.inexact) else dtype


def _widened(leaf: Any) -> np.ndarray:
    return np.asarray(leaf, _wide_type(leaf.dtype))


def widened_shape(leaf: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(leaf.shape, _wide_type(leaf.dtype))
