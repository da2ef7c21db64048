import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from scipy.linalg import svdvals

from bench import InputError
from bench.models import spherical_rope
from bench.models.spherical_rope import SphericalRoPE, along_sphere, control_spectrum, idea
from bench.models.transformer_tiny import idea as transformer
from bench.parts import attention
from bench.signatures import NotMeasurable
from tests.models.support import failing, in_float64, measured, normal, random_weights

FLOOR, NORM, LEAST = (signature.name for signature in idea.signatures)
SMALL = {"width": 8, "layers": 1, "beta": 1.0}


def test_signatures_hold_and_weights_stay_above_the_floor_of_version_1():
    values = measured(idea, length=32, spread=2.0, **SMALL)
    assert all(signature.holds(values[signature.name]) for signature in idea.signatures)
    assert 0.0042292 <= values[LEAST] < 1 / 32


def test_the_ablation_fails_both():
    assert failing(idea, spread=2.0, **SMALL, **idea.ablation) == {FLOOR, NORM}


def test_a_rotation_that_stretches_breaks_the_floor(monkeypatch):
    rope = attention.rope
    monkeypatch.setattr(attention, "rope", lambda vectors: 3 * rope(vectors))
    assert failing(idea, spread=2.0, **SMALL) == {FLOOR}


def test_a_step_that_is_not_renormalised_leaves_the_sphere(monkeypatch):
    monkeypatch.setattr(spherical_rope, "along_sphere", lambda point, move: point + move)
    assert failing(idea, **SMALL) == {NORM}


def test_the_transformer_has_no_floor_and_fails_the_norm():
    assert failing(transformer, idea.signatures[1:], width=8, layers=1) == {NORM}
    with pytest.raises(NotMeasurable, match="no beta"):
        measured(transformer, idea.signatures[:1], width=8, layers=1)


def test_only_the_tangent_part_of_a_move_counts():
    moved = in_float64(along_sphere, np.array([1.0, 0.0]), np.array([-7.0, 0.75]))
    np.testing.assert_allclose(moved, [0.8, 0.6])


def test_the_controller_clips_block_matrices_on_every_third_step():
    params = random_weights(SphericalRoPE(width=8, layers=1), normal(4, 3)).params

    def after(step):
        return control_spectrum(params, step, clip_every=3, band_low=0.9, band_high=1.5)

    results = flatten_dict(in_float64(lambda steps: jax.lax.map(after, steps), np.arange(6)))
    clipped = 0
    for path, before in flatten_dict(params).items():
        changed = [step for step in range(6) if not np.array_equal(results[path][step], before)]
        if before.ndim == 2 and path[0] != "embed":
            assert changed == [2, 5]
            np.testing.assert_allclose(svdvals(results[path][2]), svdvals(before).clip(0.9, 1.5))
            clipped += 1
        else:
            assert changed == []
    assert clipped == 4


@pytest.mark.parametrize("bad", [{"clip_every": -1}, {"band_low": 3.0}, {"band_high": 0}])
def test_the_controller_refuses_bad_values(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        control_spectrum({}, 0, **bad)
