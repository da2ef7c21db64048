"""pairedbench: is this idea better than a tuned baseline, and for the reason its author claims?

Each name is imported when it is first used, so code that trains nothing starts without JAX.

Examples:
    >>> report = bench.run("mlp", "dynamics", baseline="mlp", protocol="quick", seeds=2)
    >>> print(report.save("runs/first").as_posix())
    runs/first
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.core.lazy import exported
from bench.version import VERSION

if TYPE_CHECKING:
    from bench import signatures as signatures
    from bench.core.errors import InputError as InputError
    from bench.core.idea import Idea as Idea
    from bench.core.model import Model as Model
    from bench.core.protocol import Budget as Budget
    from bench.core.protocol import Protocol as Protocol
    from bench.core.signature import Signature as Signature
    from bench.core.track import Batch as Batch
    from bench.core.track import Metric as Metric
    from bench.core.track import Track as Track
    from bench.experiment.backends.jax.examples import examples as examples
    from bench.experiment.backends.jax.running import run as run
    from bench.experiment.backends.programs.running import run_external as run_external
    from bench.experiment.checks.contract.checkup import check as check
    from bench.experiment.events import PhaseEvent as PhaseEvent
    from bench.experiment.events import TrialEvent as TrialEvent
    from bench.experiment.events import ValidationEvent as ValidationEvent
    from bench.experiment.events import VerdictEvent as VerdictEvent
    from bench.parts.recurrent import recurrent as recurrent
    from bench.report.report import Report as Report
    from bench.report.report import load as load
    from bench.workflows.audit.audit import audit as audit
    from bench.workflows.compare.compare import compare as compare
    from bench.workflows.gate.gate import Gate as Gate
    from bench.workflows.suite.report import SuiteReport as SuiteReport
    from bench.workflows.suite.report import load_suite as load_suite
    from bench.workflows.suite.running import run_suite as run_suite

__version__ = VERSION

_HOMES = {
    "Batch": "core.track",
    "Budget": "core.protocol",
    "Gate": "workflows.gate.gate",
    "Idea": "core.idea",
    "InputError": "core.errors",
    "Metric": "core.track",
    "Model": "core.model",
    "PhaseEvent": "experiment.events",
    "Protocol": "core.protocol",
    "Report": "report.report",
    "Signature": "core.signature",
    "SuiteReport": "workflows.suite.report",
    "Track": "core.track",
    "TrialEvent": "experiment.events",
    "ValidationEvent": "experiment.events",
    "VerdictEvent": "experiment.events",
    "audit": "workflows.audit.audit",
    "check": "experiment.checks.contract.checkup",
    "compare": "workflows.compare.compare",
    "examples": "experiment.backends.jax.examples",
    "load": "report.report",
    "load_suite": "workflows.suite.report",
    "recurrent": "parts.recurrent",
    "run": "experiment.backends.jax.running",
    "run_external": "experiment.backends.programs.running",
    "run_suite": "workflows.suite.running",
    "signatures": "signatures",
}
__all__ = [*_HOMES]

_HERE = Path(__file__).resolve().parent


class _CheckoutFinder:
    """Finds `conf`, `models` and `tracks` as subpackages in a checkout, where they lie beside `bench`."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_beside = name in ("bench.conf", "bench.models", "bench.tracks")
        return PathFinder.find_spec(name, [str(_HERE.parent)]) if is_beside else None


if not (_HERE / "models").is_dir():  # a wheel has them inside
    sys.meta_path.insert(0, _CheckoutFinder)  # ahead of any editable install of another checkout


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:  # so that type checkers still catch a misspelt name

    def __getattr__(name: str) -> Any:
        return exported(__name__, _HOMES, name)
