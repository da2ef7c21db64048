"""Every rewritten program must compute what the original does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxpr_as_fun
from jax.interpreters import partial_eval as pe

from bench.training.compilation import kernels, scans
from bench.training.compilation.loops import roles_of
from bench.training.compilation.residuals import with_fewer_residuals

RANDOM = np.random.default_rng(0)
WEIGHTS = {
    name: RANDOM.normal(0, 0.3, shape).astype("f")
    for name, shape in {"u": (8, 8), "w": (3, 8), "b": (8,)}.items()
}
X = RANDOM.normal(size=(40, 5, 3)).astype("f")


def scanned(cell, **options):
    return lambda p, x: jax.lax.scan(lambda h, x_t: (cell(p, h, x_t),) * 2, jnp.ones(8), x, **options)[1]


def plain_cell(p, h, x):
    return jnp.tanh(h @ p["u"] + x @ p["w"] + p["b"])


MODELS = {
    "recurrence": scanned(plain_cell),
    "reversed and unrolled": scanned(plain_cell, reverse=True, unroll=2),
    "a weight used twice": scanned(lambda p, h, x: p["u"] @ plain_cell(p, h, x) - h @ p["u"].T),
    "a weight changed in the loop": scanned(lambda p, h, x: plain_cell({**p, "u": p["u"] * p["b"]}, h, x)),
    "a weight scaled by the state": scanned(lambda p, h, x: plain_cell({**p, "u": p["u"] * h}, h, x)),
    "a weight in heads": scanned(
        lambda p, h, x: jnp.einsum("ab,abc->ac", h.reshape(2, 4), p["u"].reshape(2, 4, 8)).sum(0) / 2
    ),
    "nested loops": scanned(lambda p, h, x: jax.lax.fori_loop(0, 2, lambda _, h: plain_cell(p, h, x), h)),
    "checkpointed": scanned(jax.checkpoint(plain_cell)),
    "a branch": lambda p, x: jax.lax.cond(
        p["b"][0] > 0, lambda: x @ p["w"], lambda: jnp.sin(x @ p["w"] + p["b"])
    ),
    "attention": lambda p, x: jax.nn.softmax((h := x @ p["w"] + p["b"]) @ p["u"] @ h.T) @ h,
    "complex": lambda p, x: ((x @ p["w"] * 1j + 1) @ (p["u"] + 2j) + p["b"]).imag,
}


def gradient_program(model):
    return jax.make_jaxpr(jax.value_and_grad(lambda p, x: jnp.sin(jax.vmap(model, (None, 0))(p, x)).mean()))(
        WEIGHTS, X
    )


@pytest.mark.parametrize("name", MODELS)
def test_rewriting_keeps_values_and_gradients(name):
    program = gradient_program(MODELS[name])
    arguments = jax.tree.leaves((WEIGHTS, X))
    expected, actual = (
        jax.jit(jaxpr_as_fun(each))(*arguments) for each in (program, kernels.for_cpu(program))
    )
    for mine, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-4, atol=1e-5)


def test_the_backward_pass_of_tanh_loads_one_value_and_not_two():
    def loaded(closed):
        backward = next(each for each in closed.jaxpr.eqns if each.params.get("reverse"))
        return len(backward.invars) - sum(roles_of(backward))

    program = gradient_program(MODELS["recurrence"])
    assert loaded(with_fewer_residuals(program)) == loaded(program) - 1


def products_outside_loops(closed):
    return sum(equation.primitive.name == "dot_general" for equation in closed.jaxpr.eqns)


def test_weight_gradients_leave_the_loop_unless_their_factors_are_large(monkeypatch):
    program = gradient_program(MODELS["recurrence"])
    assert products_outside_loops(program) == 0
    assert products_outside_loops(kernels.for_cpu(program)) == 3  # two weights and the bias
    monkeypatch.setattr(scans, "MOST_KEPT_NUMBERS", 100)
    assert products_outside_loops(kernels.for_cpu(program)) == 0


@pytest.mark.parametrize("name", ["a weight used twice", "a weight changed in the loop"])
def test_no_weight_gradient_stays_in_the_loop(name):
    step = kernels.for_cpu(gradient_program(MODELS[name])).jaxpr
    body = next(each for each in step.eqns if each.params.get("reverse")).params["jaxpr"].jaxpr
    # XLA removes the products whose results nothing reads.
    live = pe.dce_jaxpr(body, [True] * len(body.outvars))[0]
    products = [each for each in live.eqns if each.primitive.name == "dot_general"]
    assert products and all(len(X) in each.outvars[0].aval.shape for each in products)
