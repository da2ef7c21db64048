"""Ready signatures, so that a claim takes one line.

>>> gru = bench.recurrent(nn.GRUCell)
>>> idea = bench.Idea(gru, fixed={"features": 16}, signatures=[bench.signatures.jacobian_norm(high=1.0)])
"""

from bench.core.signature import NotMeasurable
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

__all__ = [
    "NotMeasurable",
    "Probe",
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
