"""A trace's name may stand for its lowered program only if no edit can slip past it."""

import os
import subprocess
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import Primitive
from jax.interpreters import mlir

from bench.training.compilation.traces import trace
from bench.training.devices.placement import choose_placement
from bench.training.runtime import Runtime, numerics
from tests.support import CURVED, ROOT, SETTING, TOY, trainer_for

X = np.ones((3, 3), np.float32)


def with_one_entry(value):
    table = np.zeros(5000, np.float32)
    table[2500] = value
    return lambda x: x * (x[0, 0] * table).sum()


def with_slope(slope):
    through = jax.custom_jvp(lambda x: jnp.round(x))
    through.defjvps(lambda tangent, *_: slope * tangent)
    return jax.grad(lambda x: through(x).sum())


EDITS = {
    "a constant": (lambda c: lambda x: x * c, 1.0, 1.0 + 2**-23),
    "the sign of zero": (lambda c: lambda x: x * c, 0.0, -0.0),
    "one entry of a table": (with_one_entry, 1, 2),
    "a table inside a call": (lambda c: jax.jit(with_one_entry(c)), 1, 2),
    "an axis": (lambda axis: lambda x: x.sum(axis), 0, 1),
    "the order of operands": (lambda order: lambda x: jnp.subtract(*(x, x.T)[::order]), 1, -1),
    "a precision": (lambda p: lambda x: jnp.dot(x, x, precision=p), "highest", "default"),
    "a loop's body": (
        lambda f: lambda x: jax.lax.scan(lambda c, r: (f(c + r), c), x[0], x),
        jnp.sin,
        jnp.cos,
    ),
    "a branch": (lambda c: lambda x: jax.lax.cond(x[0, 0] > 0, lambda: x, lambda: x * c), 2.0, 3.0),
    "a key": (lambda key: lambda x: x + jax.random.normal(key), jax.random.key(0), jax.random.key(1)),
    "a scatter's rule": (lambda name: lambda x: getattr(x.at[jnp.arange(2)], name)(2.0), "add", "max"),
    "a hand-written derivative": (with_slope, 1.0, 2.0),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_trace_s_name_follows_every_edit(edit):
    make, before, after = EDITS[edit]
    first, again, edited = (trace(make(value), X).digest for value in (before, before, after))
    assert first == again != edited
    assert first and edited


def test_what_a_trace_does_not_show_leaves_it_without_a_name():
    own = Primitive("sin")
    own.def_abstract_eval(lambda x: x)
    mlir.register_lowering(own, mlir.lower_fun(jnp.cos, multiple_results=False))
    assert trace(own.bind, X).digest is None
    assert trace(lambda x: jax.pure_callback(np.negative, x, x), X).digest is None


@pytest.fixture
def lowerings(monkeypatch):
    counted, original = [], jax.stages.Traced.lower
    monkeypatch.setattr(jax.stages.Traced, "lower", lambda *a, **k: (counted.append(1), original(*a, **k))[1])
    return counted


def trained(track=TOY, **sizes):
    with trainer_for(CURVED, track, **{"epochs": 1} | sizes) as trainer:
        return trainer.score(trainer.train([SETTING], [0])[0], "validation")


def test_stored_programs_are_not_lowered_again_and_edited_ones_are(lowerings):
    first = trained()
    lowerings.clear()
    assert (trained(), lowerings) == (first, [])
    doubled = replace(TOY, batch=lambda source, examples: examples._replace(y=2 * examples.y))
    assert len({*first, *trained(doubled), *trained(epochs=2)}) == 3


def test_stored_code_that_does_not_load_is_lowered_in_its_own_precision(tmp_path, monkeypatch):
    def third():
        with numerics(float64=True), Runtime(choose_placement()) as runtime:
            return runtime, runtime.compile(lambda x: x / 3, np.float64(1)).ready()(np.float64(1)).item()

    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path))
    cache = third()[0]._code_cache
    (code,) = (key for key in cache.sizes() if "." not in key)
    cache.write(code, b"from another release")
    assert third()[1] == 1 / 3


@pytest.mark.slow
def test_a_stored_factorisation_runs_in_a_process_that_never_lowered_one():
    script = (
        "import jax.numpy as jnp, numpy as np; from bench.training.runtime import Runtime\n"
        "from bench.training.devices.placement import choose_placement\n"
        "x = 2 * np.eye(5, dtype='f')\n"
        "print(Runtime(choose_placement()).compile(jnp.linalg.det, x).ready()(x))"
    )
    for _ in range(2):
        printed = subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(ROOT)}
        )
        assert float(printed) == pytest.approx(32)
