import pytest

from bench import storage
from bench.store import results


@pytest.fixture(autouse=True)
def shelf(tmp_path, monkeypatch):
    """An empty store for each test, while compiled code stays shared."""
    own = storage.Shelf(tmp_path / "results")
    own.folder.mkdir()
    monkeypatch.setattr(results, "private_shelf", lambda name: own)
    return own
