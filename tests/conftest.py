import os

import pytest

from bench.training.devices.placement import ask_for_one_device_per_core

ask_for_one_device_per_core()


@pytest.fixture(scope="session", autouse=True)
def cache_of_this_test_run(tmp_path_factory):
    """Tests share compiled code with each other, and never with the user's runs."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BENCH_CACHE_DIR", str(shared / "cache"))
        yield
