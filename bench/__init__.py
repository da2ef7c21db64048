"""pairedbench: is this idea better than a tuned baseline, and for the reason its author claims?

>>> report = bench.run("symplectic", "dynamics", protocol="quick")
>>> report.save("runs/first")

Each name is imported when it is first used, so whatever trains nothing starts without JAX.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.version import VERSION

if TYPE_CHECKING:
    from bench import signatures
    from bench.core.errors import InputError
    from bench.core.idea import Idea
    from bench.core.model import Model
    from bench.core.protocol import Protocol
    from bench.core.signature import Signature
    from bench.core.track import Track
    from bench.experiment.contract.checkup import check
    from bench.experiment.running import run
    from bench.parts.recurrent import recurrent
    from bench.report.record import Report, load
    from bench.workflows.audit.audit import audit
    from bench.workflows.compare.compare import compare
    from bench.workflows.suite.entry import run_suite
    from bench.workflows.suite.record import SuiteReport, load_suite

__version__ = VERSION
__all__ = [
    "Idea",
    "InputError",
    "Model",
    "Protocol",
    "Report",
    "Signature",
    "SuiteReport",
    "Track",
    "audit",
    "check",
    "compare",
    "load",
    "load_suite",
    "recurrent",
    "run",
    "run_suite",
    "signatures",
]

_HOMES = {
    "Idea": "core.idea",
    "InputError": "core.errors",
    "Model": "core.model",
    "Protocol": "core.protocol",
    "Report": "report.record",
    "Signature": "core.signature",
    "SuiteReport": "workflows.suite.record",
    "Track": "core.track",
    "audit": "workflows.audit.audit",
    "check": "experiment.contract.checkup",
    "compare": "workflows.compare.compare",
    "load": "report.record",
    "load_suite": "workflows.suite.record",
    "recurrent": "parts.recurrent",
    "run": "experiment.running",
    "run_suite": "workflows.suite.entry",
}

_HERE = Path(__file__).resolve().parent


class _CheckoutFinder:
    """Finds the three subpackages that a checkout keeps beside this one, and no other folder there."""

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
        if name == "signatures":
            return importlib.import_module("bench.signatures")
        if name not in _HOMES:
            raise AttributeError(f"module 'bench' has no attribute {name!r}")
        return getattr(importlib.import_module(f"bench.{_HOMES[name]}"), name)
