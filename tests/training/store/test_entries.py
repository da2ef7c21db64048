import os
import threading

import jax.numpy as jnp
import numpy as np
import pytest

from bench.core.errors import InputError
from bench.training import store as store_module
from bench.training.store import Store, StoredLane, decode, encode

ARRAYS = [
    np.arange(6, dtype=np.float32).reshape(2, 3).T,
    np.array(3, np.int32),
    np.zeros((0, 4), bool),
    np.array([1 + 2j], np.complex64),
    np.array([1.5], jnp.bfloat16),
]
ENTRY = StoredLane(
    idea="a\nb\udcff", track="t", seed=3, done=7, validation={4: 0.1, 7: np.inf}, arrays=ARRAYS
)


def test_an_entry_comes_back_whole():
    back = decode(encode(ENTRY))
    assert {**vars(back), "arrays": ()} == {**vars(ENTRY), "arrays": ()}
    for actual, expected in zip(back.arrays, ARRAYS, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-1],
        lambda content: content + b"0",
        lambda content: content.replace(b'"float32"', b'"object"').replace(b"[3, 2]", b"[3]"),
        lambda content: content.replace(b'"seed": 3', b'"seed": null'),
        lambda content: content.replace(b'"store_version": 1', b'"store_version": 2'),
        lambda content: content.replace(b'"store_version": 1, ', b""),
        lambda content: b"[]\n",
    ],
)
def test_anything_else_reads_as_absent(damage):
    assert decode(damage(encode(ENTRY))) is None


def test_a_claim_waits_for_its_holder_but_not_for_ever(monkeypatch):
    store, never, entered = Store.open(), threading.Event(), threading.Event()

    def claim():
        with store.claim("abcdef", never):
            entered.set()

    with store.claim("abcdef", never):
        waiting = threading.Thread(target=claim)
        waiting.start()
        assert not entered.wait(0.2)
        monkeypatch.setattr(store_module, "PATIENCE_SECONDS", 0)
        assert entered.wait(60)
    waiting.join()


def test_the_store_keeps_to_its_size_and_sweeps_up_after_killed_writers(disk_cache, monkeypatch):
    monkeypatch.setenv("BENCH_STORE_GB", "1.5e-6")
    for age, name in enumerate(["old", "new", ".dead.partial"]):
        (disk_cache.folder / name).write_bytes(bytes(1000))
        os.utime(disk_cache.folder / name, (age, age))
    (disk_cache.folder / ".live.partial").write_bytes(bytes(1000))
    Store.open().trim()
    assert {path.name for path in disk_cache.files()} == {"new", ".live.partial"}
    monkeypatch.setenv("BENCH_STORE_GB", "lots")
    with pytest.raises(InputError, match="BENCH_STORE_GB must be a number"):
        Store.open()
