"""No call of LAPACK gets a batch of matrices, which could hang every core, and the results stay."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bench
from bench.training.compilation.lapack import one_matrix_at_a_time
from bench.training.data import Data
from bench.training.devices.placement import choose_placement
from bench.training.runtime import Runtime, numerics
from bench.training.trainer import Trainer
from tests.support import SETTING, TOY

MATRICES = np.float32(np.random.default_rng(0).normal(size=(2, 3, 4, 4)) + 4 * np.eye(4))
FUNCTIONS = {
    "a solve and its gradient": jax.grad(lambda a: jnp.linalg.solve(a, a.mT).sum()),
    "a determinant": lambda a: jnp.linalg.slogdet(a)[1],
    "checkpointed": jax.grad(jax.checkpoint(lambda a: jnp.linalg.cholesky(a @ a.mT).sum())),
    "factors": lambda a: (jnp.linalg.qr(a), jnp.linalg.svd(a), jnp.linalg.eigh(a + a.mT)),
}


def ranks_given_to_lapack(compiled):
    operands = re.findall(r'"lapack_\w+", operand_layout_constraints=\{\w+\[([\d,]*)\]', compiled.as_text())
    return {sum(size != "1" for size in shape.split(",")) for shape in operands}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_matrix_goes_alone_and_gives_the_same(name):
    together, alone = (
        jax.jit(function).lower(MATRICES).compile()
        for function in (FUNCTIONS[name], one_matrix_at_a_time(FUNCTIONS[name]))
    )
    assert (ranks_given_to_lapack(together), ranks_given_to_lapack(alone)) == ({4}, {2})
    jax.tree.map(np.testing.assert_array_equal, alone(MATRICES), together(MATRICES))


def test_a_model_that_solves_is_trained_and_scored_so():
    def apply(params, x):
        y = x @ params
        return jax.scipy.linalg.solve_triangular(y @ y.T, y, lower=True, unit_diagonal=True)

    idea = bench.Idea(lambda: bench.Model(lambda key, x: jnp.ones((x.shape[1], 4)) / 9, apply))
    with numerics(), Runtime(choose_placement(), cache=False) as runtime:
        programs = Trainer(idea, bench.Protocol(), Data(TOY, TOY.budget, runtime), runtime).programs(SETTING)
        for program in (programs.advance, programs.scorer("test")):
            assert ranks_given_to_lapack(program.ready()) == {2}
