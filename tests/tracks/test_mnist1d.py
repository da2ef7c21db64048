import random
import sys

import jax
import numpy as np
import pytest

import bench
from bench.tracks import mnist1d


def whole(track, split):
    batch = track.batch(track.source, track.generate(jax.random.key(0), split, track.budget.counts[split]))
    return np.asarray(batch.x[..., 0]), np.asarray(batch.y)


@pytest.mark.slow
def test_both_variants_are_the_authors_data_and_leave_the_callers_generators_alone():
    from mnist1d.data import get_dataset_args, make_dataset

    options = get_dataset_args()
    options.shuffle_seq = True
    theirs = make_dataset(options)
    mnist1d.made.cache_clear()
    np.random.seed(1), random.seed(1)
    plain, shuffled = mnist1d.track(), mnist1d.track(shuffle=True)
    assert (np.random.rand(), random.random()) == (np.random.RandomState(1).rand(), random.Random(1).random())
    for split, part in (("train", ""), ("test", "_test")):
        x, y = whole(shuffled, split)
        np.testing.assert_allclose(x, theirs[f"x{part}"], atol=1e-6)
        np.testing.assert_array_equal(y, theirs[f"y{part}"])
        np.testing.assert_array_equal(np.sort(whole(plain, split)[0]), np.sort(x))
    x, _ = whole(plain, "validation")
    assert np.corrcoef(x[:, :-1].ravel(), x[:, 1:].ravel())[0, 1] > 0.5  # neighbours are still neighbours
    assert plain.data["examples"] == {"train": 4000, "validation": 1000, "test": 1000}
    assert not plain.notices


def test_a_missing_extra_names_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "mnist1d", None)
    with pytest.raises(bench.InputError, match=r'pip install "\.\[mnist1d\]"'):
        mnist1d.made.__wrapped__()
