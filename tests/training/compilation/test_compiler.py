import os

import jax
import numpy as np
import pytest

from bench.training import cache
from bench.training.compilation import compiler
from bench.training.compilation.identity import identity_of, program_hash

X = np.arange(3, dtype=np.float32)


@pytest.fixture
def disk_cache(tmp_path):
    return cache.DiskCache(tmp_path)


@pytest.fixture
def compilations(monkeypatch):
    counted, original = [], jax.stages.Lowered.compile
    monkeypatch.setattr(
        jax.stages.Lowered, "compile", lambda *given: (counted.append(1), original(*given))[1]
    )
    return counted


def result(function, disk_cache):
    lowered, devices = jax.jit(function).lower(X), jax.devices()[:1]
    return list(
        compiler.compile_program(lowered, devices, {}, disk_cache, identity_of(lowered, devices, {}).code)(X)
    )


def test_a_program_compiles_once_and_an_edited_constant_compiles_again(disk_cache, compilations):
    table = np.zeros(5000, np.float32)
    for value, compiled in ((1, 1), (1, 1), (2, 2)):
        table = table.copy()
        table[2500] = value
        assert result(lambda x, table=table: x + (x[1] * table).sum(), disk_cache) == list(X + value)
        assert len(compilations) == compiled


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: b"", lambda data: data[:99] + b"?" + data[100:]]
)
def test_a_damaged_entry_is_repaired(disk_cache, compilations, damage):
    result(lambda x: x * 2, disk_cache)
    (entry,) = disk_cache.folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert result(lambda x: x * 2, disk_cache) == result(lambda x: x * 2, disk_cache) == [0, 2, 4]
    assert len(compilations) == 2


def test_a_whole_entry_that_does_not_load_is_replaced(disk_cache, compilations):
    result(lambda x: x * 2, disk_cache)
    (entry,) = disk_cache.folder.iterdir()
    disk_cache.write(entry.name, b"from another release")
    assert result(lambda x: x * 2, disk_cache) == result(lambda x: x * 2, disk_cache) == [0, 2, 4]
    assert len(compilations) == 2


def test_a_program_with_a_host_callback_is_not_stored(disk_cache):
    assert result(lambda x: jax.pure_callback(np.negative, x, x), disk_cache) == [0, -1, -2]
    assert not list(disk_cache.folder.iterdir())


def test_a_program_s_hash_follows_its_arithmetic_and_constants_but_no_name():
    def scaled(table, name):
        def helper(x):
            return {name: x * table[:3] + table.sum()}

        helper.__name__ = name
        return jax.jit(helper)

    ones, edited = np.ones(5000, np.float32), np.ones(5000, np.float32)
    edited[2500] = 2
    first = program_hash(scaled(ones, "one"), X)
    assert len(first) == 16
    assert program_hash(scaled(ones.copy(), "other"), jax.ShapeDtypeStruct((3,), np.float32)) == first
    assert program_hash(scaled(edited, "one"), X) != first
    assert program_hash(lambda x, y: x - y, X, X) != program_hash(lambda x, y: y - x, X, X)
    assert program_hash(lambda x, y: -x, X, X) != program_hash(lambda x, y: -y, X, X)


def test_a_program_that_calls_unseen_code_has_no_hash():
    assert program_hash(lambda x: jax.pure_callback(np.negative, x, x), X) is None
    assert program_hash(jax.ffi.ffi_call("my_kernel", X), X) is None


def test_an_option_that_xla_does_not_know_is_left_out(optimised):
    accepted = compiler.accepted_options(xla_no_such_option=1, xla_backend_optimization_level=1)
    assert accepted == {"xla_backend_optimization_level": 1}


def test_the_kit_s_options_yield_to_the_user_s_flags(optimised, monkeypatch):
    assert compiler.options_for("cpu", True)["xla_backend_optimization_level"] == 1
    monkeypatch.setenv("XLA_FLAGS", "--xla_backend_optimization_level=2")
    compiler.accepted_options.cache_clear()
    assert "xla_backend_optimization_level" not in compiler.options_for("cpu", True)


def test_a_gpu_that_may_not_autotune_leaves_its_products_to_cublas():
    assert compiler.options_for("gpu", deterministic=True)["xla_gpu_enable_triton_gemm"] is False
    assert "xla_gpu_enable_triton_gemm" not in compiler.options_for("gpu", deterministic=False)


def test_trimming_keeps_what_was_used_last(disk_cache):
    for age, key in enumerate("abc"):
        disk_cache.write(key, bytes(100))
        os.utime(disk_cache.folder / key, (age, age))
    disk_cache.read("a")
    disk_cache.trim(300)
    assert sorted(path.name for path in disk_cache.folder.iterdir()) == ["a", "c"]


@pytest.mark.skipif(os.name != "posix", reason="permission bits")
def test_the_cache_is_private_or_unused(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path))
    folder = cache.private_cache("compiled").folder
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    with pytest.warns(match="others can write"):
        assert cache.private_cache("compiled") is None


def test_a_cache_that_cannot_be_made_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "file"))
    with pytest.warns(match="BENCH_CACHE_DIR"):
        assert cache.private_cache("compiled") is None
