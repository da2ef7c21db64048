import pytest

from bench.training.store import cache as storage
from bench.training.store import results


@pytest.fixture(autouse=True)
def shelf(tmp_path, monkeypatch):
    """An empty store for each test, while compiled code stays shared."""
    own = storage.DiskCache(tmp_path / "results")
    own.folder.mkdir()
    monkeypatch.setattr(results, "private_shelf", lambda name: own)
    return own
