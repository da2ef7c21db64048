"""Signatures for claims about derivatives. J is the Jacobian of a recurrent model's transition."""

import jax.numpy as jnp
from jax import Array

from bench.core.errors import InputError, require_count
from bench.core.signature import NotMeasurable, Signature, TooShort
from bench.signatures.probe import Probe


def log_det(*, high: float | None = 1e-6, name: str = "|log det J|") -> Signature:
    """A signature that checks that a recurrent model's transition preserves volume.

    It measures |log |det J||, where J is the transition's Jacobian.
    """
    return Signature(
        name, lambda probe: jnp.abs(jnp.linalg.slogdet(probe.transition_jacobians)[1]), high=high
    )


def symplecticity(*, high: float | None = 1e-6, name: str = "max |JᵀΩJ - Ω|") -> Signature:
    """A signature that checks that a recurrent model's transition preserves the symplectic form Ω.

    It measures max |JᵀΩJ - Ω|, where J is the transition's Jacobian. The state must be q followed by p.
    """

    def measure(probe: Probe) -> Array:
        jacobians = probe.transition_jacobians
        half, odd = divmod(jacobians.shape[-1], 2)
        if odd:
            raise NotMeasurable("a state of odd size cannot be split into q and p")
        omega = jnp.kron(jnp.array([[0.0, 1.0], [-1.0, 0.0]]), jnp.eye(half))
        return jnp.abs(jacobians.mT @ omega @ jacobians - omega).max()

    return Signature(name, measure, high=high)


def jacobian_norm(*, low: float | None = None, high: float | None = None, name: str = "‖J‖") -> Signature:
    """A signature that bounds the largest singular value of a recurrent model's transition Jacobian.

    With `high=1`, it checks that no step expands the distance between nearby states.
    """
    return Signature(name, lambda probe: jnp.linalg.matrix_norm(probe.transition_jacobians, ord=2), low, high)


def spectral_radius(
    *, low: float | None = None, high: float | None = None, name: str = "spectral radius of J"
) -> Signature:
    """A signature that bounds the largest |eigenvalue| of a recurrent model's transition Jacobian.

    That value governs a linear recurrence in the long run.
    """

    def measure(probe: Probe) -> Array:
        return jnp.abs(jnp.linalg.eigvals(probe.transition_jacobians)).max(-1)

    return Signature(name, measure, low, high)


def sensitivity(
    lags: int | slice, *, low: float | None = None, high: float | None = None, name: str | None = None
) -> Signature:
    """A signature that bounds how strongly the last prediction depends on the inputs at some lags.

    It measures the norm of the prediction's derivative with respect to those inputs, averaged over examples.

    Args:
        lags: One lag, or a slice without a step. Lag 0 is the last input, and `slice(2, None)` is all but
            the last two.
        low: The smallest value allowed.
        high: The largest value allowed.
        name: The signature's name in the report. The default names the lags.
    """
    if not isinstance(lags, slice):
        require_count("A lag", lags, least=0)
    span = lags if isinstance(lags, slice) else slice(lags, lags + 1)
    for end in (span.start, span.stop):
        require_count("A lag", 0 if end is None else end, least=0)
    if span.step is not None:
        raise InputError(f"A slice of lags takes no step, but {lags} has one.")

    def measure(probe: Probe) -> Array:
        chosen = probe.input_jacobians[:, :, ::-1][:, :, span]
        if chosen.size == 0:
            raise TooShort(f"sequences of length {probe.inputs.shape[1]} have no input at that lag")
        return jnp.linalg.norm(chosen.reshape(len(chosen), -1), axis=1).mean()

    ending = "on" if span.stop is None else f"to {span.stop - 1}"
    where = f"lags {span.start or 0} {ending}" if isinstance(lags, slice) else f"lag {lags}"
    return Signature(name or f"sensitivity at {where}", measure, low, high)


def input_jacobian_norm(
    *, low: float | None = None, high: float | None = None, name: str = "input Jacobian norm"
) -> Signature:
    """A signature that bounds the `sensitivity` of the last prediction to the whole input sequence."""
    return sensitivity(slice(None), low=low, high=high, name=name)
