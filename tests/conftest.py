import gc
import os

import jax
import pytest

from bench.training.devices.placement import ask_for_one_device_per_core
from tests.support import QUICK_COMPILATION


def compile_quickly():
    """Most of the tests' own programs run once, for milliseconds, so optimising them is wasted.

    XLA reads its flags once. They are then withdrawn, so that the kit still compiles training with its
    own options, and names programs here as it does in a subprocess.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XLA_FLAGS", QUICK_COMPILATION, prepend=" ")
        jax.jit(lambda x: x + 1)(0)


ask_for_one_device_per_core()
compile_quickly()
gc.set_threshold(50_000)  # tracing makes many objects and little garbage


@pytest.fixture(scope="session", autouse=True)
def cache_of_this_test_run(tmp_path_factory):
    """Tests share compiled code with each other, and never with the user's runs."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BENCH_CACHE_DIR", str(shared / "cache"))
        yield
