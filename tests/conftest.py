import gc
import os

import jax
import pytest

from bench.training.compilation.compiler import accepted_options
from bench.training.devices.placement import ask_for_one_device_per_core

# Nearly every program here runs for milliseconds, so optimising it is wasted. The kit's own options
# yield to XLA_FLAGS, and subprocesses inherit it, so they give the same bits and share compiled code.
USERS_FLAGS = os.environ.get("XLA_FLAGS", "")
QUICK_FLAGS = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
if jax.__version_info__ < (0, 11):  # an unknown flag ends the process
    QUICK_FLAGS += " --xla_cpu_use_fusion_emitters=false"
os.environ["XLA_FLAGS"] = f"{QUICK_FLAGS} {USERS_FLAGS}"

ask_for_one_device_per_core()
jax.jit(lambda x: x + 1)(0)  # XLA reads its flags once, so before a test withdraws them
gc.set_threshold(50_000)  # tracing makes many objects and little garbage


def pytest_collection_finish():
    gc.freeze()  # what is imported by now stays, so collections need not walk it


@pytest.fixture(scope="session", autouse=True)
def cache_of_this_test_run(tmp_path_factory):
    """Tests share compiled code with each other, and never with the user's runs."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BENCH_CACHE_DIR", str(shared / "cache"))
        yield


@pytest.fixture
def optimised(monkeypatch):
    """The kit compiles with its own options, as for a user: for real training, and tests of the options."""
    # An xdist worker inherits the quick flags. XLA takes a lone space for the name of a file, and aborts.
    monkeypatch.setenv("XLA_FLAGS", USERS_FLAGS.replace(QUICK_FLAGS, "").strip())
    accepted_options.cache_clear()
    yield
    accepted_options.cache_clear()
