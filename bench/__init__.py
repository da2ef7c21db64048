"""pairedbench: is this idea better than a tuned baseline, and for the reason its author claims?

>>> report = bench.run("symplectic", "dynamics", protocol="quick")
>>> report.save("runs/first")

Each name is imported when it is first used, so whatever trains nothing starts without JAX.
"""

import importlib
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

# In a checkout, models/, tracks/ and conf/ lie beside this package; a wheel has them inside it.
_HERE = Path(__file__).resolve().parent
if not (_HERE / "models").is_dir():
    __path__.append(str(_HERE.parent))


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:  # so that type checkers still catch a misspelt name

    def __getattr__(name: str) -> Any:
        if name == "signatures":
            return importlib.import_module("bench.signatures")
        if name not in _HOMES:
            raise AttributeError(f"module 'bench' has no attribute {name!r}")
        return getattr(importlib.import_module(f"bench.{_HOMES[name]}"), name)
