import pytest

from bench.training import cache, store


@pytest.fixture(autouse=True)
def disk_cache(tmp_path, monkeypatch):
    """An empty store for each test, while compiled code stays shared."""
    own = cache.DiskCache(tmp_path / "store")
    own.folder.mkdir()
    monkeypatch.setattr(store, "private_cache", lambda name: own)
    return own
