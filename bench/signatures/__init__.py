"""Ready-made signatures for common claims, and the `Probe` for writing your own.

Each function returns a `bench.Signature`. Its `low` and `high` are the bounds that the measurement must
keep on every seed, and its `name` labels it in the report. A signature with neither bound is only reported.

A *quantity* is the name of an intermediate that the model sows, or a function of the `Probe`. J is the
Jacobian of a recurrent model's next state with respect to its current state.

Examples:
    >>> gru = bench.recurrent(nn.GRUCell)
    >>> idea = bench.Idea(gru, fixed={"features": 16}, signatures=[bench.signatures.jacobian_norm(high=1.0)])
"""

from bench.core.signature import NotMeasurable, TooShort
from bench.signatures.invariants import (
    causality,
    conservation,
    energy_balance,
    invertibility,
    recorded,
    unforced_energy,
    unit_norm,
)
from bench.signatures.jacobians import (
    input_jacobian_norm,
    jacobian_norm,
    log_det,
    sensitivity,
    spectral_radius,
    symplecticity,
)
from bench.signatures.probe import Probe
from bench.signatures.transitions import NEGATIVE_EIGENVALUES, NEVER_EXPANDS, SELECTIVE

__all__ = [
    "NEGATIVE_EIGENVALUES",
    "NEVER_EXPANDS",
    "SELECTIVE",
    "NotMeasurable",
    "Probe",
    "TooShort",
    "causality",
    "conservation",
    "energy_balance",
    "input_jacobian_norm",
    "invertibility",
    "jacobian_norm",
    "log_det",
    "recorded",
    "sensitivity",
    "spectral_radius",
    "symplecticity",
    "unforced_energy",
    "unit_norm",
]
