import jax
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from bench.parts import references
from bench.tracks import dynamics
from bench.training.data import Stream


def examples(seed, count, **options):
    generate = jax.jit(dynamics.track(**options).generate, static_argnums=(1, 2))
    return jax.device_get(generate(Stream.TRAIN.key(seed), "train", count))


@pytest.mark.parametrize("options", [{}, {"damping": 0.0, "torque": 0.5, "interval": 0.33, "length": 3}])
def test_every_step_agrees_with_scipy(options):
    damping, interval = options.get("damping", 0.25), options.get("interval", 0.5)
    x, y, _ = examples(0, 4, **options)
    assert x.shape == (4, options.get("length", 8), 3)
    assert np.abs(x[..., 2]).max() == pytest.approx(options.get("torque", 2.0), rel=0.3)
    for window, target in zip(x.astype(float), y, strict=True):
        for step, (*state, torque) in enumerate(window):
            reached = solve_ivp(
                lambda _, s, u=torque: [s[1], u - 9.81 * np.sin(s[0]) - damping * s[1]],
                (0, interval),
                state,
                rtol=1e-10,
                atol=1e-12,
            ).y[:, -1]
            expected = window[step + 1, :2] if step + 1 < len(window) else target
            np.testing.assert_allclose(reached[: len(expected)], expected, atol=1e-5)


def test_the_data_of_version_1_is_pinned():
    x, y, _ = examples(0, 1000)
    assert dynamics.track().version == 1
    np.testing.assert_allclose(
        [*x[0, 0], *y[0], *y[999]], [1.36926, -0.63524, -1.09129, -0.12798, 0.47017], atol=1e-4
    )


@pytest.mark.slow
def test_references_agree_with_numpy_and_leave_a_network_something_to_learn():
    train, validation, test = (examples(seed, 1000) for seed in range(3))

    def error(fit):
        return np.mean(
            (jax.jit(lambda *data: fit(*data[:2])(data[2]))(train, validation, test.x) - test.y) ** 2
        )

    def design(x):
        return np.c_[x.reshape(len(x), -1), np.ones(len(x))].astype(float)

    least_squares = np.mean((design(test.x) @ np.linalg.lstsq(design(train.x), train.y)[0] - test.y) ** 2)
    assert least_squares > 5e-4
    assert error(references.ridge) == pytest.approx(least_squares, rel=0.05)
    assert error(references.mean) == pytest.approx(np.mean((test.y - train.y.mean()) ** 2), rel=1e-4)
    assert error(references.last_value(0)) == pytest.approx(
        np.mean((test.y - test.x[:, -1, :1]) ** 2), rel=1e-4
    )
