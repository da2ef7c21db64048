import os

import jax
import numpy as np
import pytest

from bench.training.compilation import compiler
from bench.training.compilation.identity import identity_of
from bench.training.store import cache as storage

X = np.arange(3, dtype=np.float32)


@pytest.fixture
def shelf(tmp_path):
    return storage.DiskCache(tmp_path)


@pytest.fixture
def compilations(monkeypatch):
    compiler._accepted_cpu_options()
    counted, original = [], jax.stages.Lowered.compile
    monkeypatch.setattr(
        jax.stages.Lowered, "compile", lambda *given: (counted.append(1), original(*given))[1]
    )
    return counted


def result(function, shelf):
    lowered, devices = jax.jit(function).lower(X), jax.devices()[:1]
    return list(
        compiler.compile_program(lowered, devices, {}, shelf, identity_of(lowered, devices, {}).code)(X)
    )


def test_a_program_compiles_once_and_an_edited_constant_compiles_again(shelf, compilations):
    table = np.zeros(5000, np.float32)
    for value, compiled in ((1, 1), (1, 1), (2, 2)):
        table = table.copy()
        table[2500] = value
        assert result(lambda x, table=table: x + (x[1] * table).sum(), shelf) == list(X + value)
        assert len(compilations) == compiled


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: b"", lambda data: data[:99] + b"?" + data[100:]]
)
def test_a_damaged_entry_is_repaired(shelf, compilations, damage):
    result(lambda x: x * 2, shelf)
    (entry,) = shelf.folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert result(lambda x: x * 2, shelf) == result(lambda x: x * 2, shelf) == [0, 2, 4]
    assert len(compilations) == 2


def test_a_whole_entry_that_does_not_load_is_replaced(shelf, compilations):
    result(lambda x: x * 2, shelf)
    (entry,) = shelf.folder.iterdir()
    shelf.write(entry.name, b"from another release")
    assert result(lambda x: x * 2, shelf) == result(lambda x: x * 2, shelf) == [0, 2, 4]
    assert len(compilations) == 2


def test_a_program_with_a_host_callback_is_not_stored(shelf):
    assert result(lambda x: jax.pure_callback(np.negative, x, x), shelf) == [0, -1, -2]
    assert not list(shelf.folder.iterdir())


def test_an_option_that_xla_does_not_know_is_left_out(monkeypatch):
    monkeypatch.setattr(
        compiler, "CPU_OPTIONS", {"xla_no_such_option": 1, "xla_backend_optimization_level": 1}
    )
    assert compiler._accepted_cpu_options.__wrapped__() == {"xla_backend_optimization_level": 1}


def test_trimming_keeps_what_was_used_last(shelf):
    for age, key in enumerate("abc"):
        shelf.write(key, bytes(100))
        os.utime(shelf.folder / key, (age, age))
    shelf.read("a")
    shelf.trim(300)
    assert sorted(path.name for path in shelf.folder.iterdir()) == ["a", "c"]


@pytest.mark.skipif(os.name != "posix", reason="permission bits")
def test_the_cache_is_private_or_unused(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path))
    folder = storage.private_shelf("compiled").folder
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    with pytest.warns(match="others can write"):
        assert storage.private_shelf("compiled") is None


def test_a_cache_that_cannot_be_made_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "file"))
    with pytest.warns(match="BENCH_CACHE_DIR"):
        assert storage.private_shelf("compiled") is None
