from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest

from bench.core.errors import InputError
from bench.core.track import Readings
from bench.training.data import Stream
from tests.support import CURVED, LINEAR, TOY, curved, run

ONE_TRIAL = {"name": "short", "trials": 1, "tuning_seeds": 1, "finalists": 1}


def powers(predict, batch):
    errors = jnp.abs(predict(batch.x) - batch.y) ** jnp.arange(1, 4)
    return batch.weights @ errors, batch.weights.sum()


def with_readings(finish):
    return replace(TOY, readings=Readings(powers, finish, along="power"))


@pytest.mark.slow
def test_readings_are_each_seed_s_on_its_test_data_in_the_track_s_order():
    track = with_readings(lambda sums: {"moments": sums[0] / sums[1], "count": sums[1]})
    exploding = replace(LINEAR, fixed={"gain": 1e30})
    report = run(replace(CURVED, signatures=()), track, baseline=exploding, protocol=ONE_TRIAL, seeds=[3, 5])
    readings = report.to_dict()["readings"]
    assert list(readings["arms"]["idea"]) == list(readings["references"]["mean"]) == ["moments", "count"]
    assert readings["arms"]["idea"]["count"] == [128, 128]
    assert readings["arms"]["baseline"] == {"moments": [[None] * 3] * 2, "count": [None] * 2}
    x, y, _ = curved(Stream.TEST.key(5), "test", 128)
    average = curved(Stream.TRAIN.key(5), "train", 128).y.mean()
    for stored, predicted in (
        (readings["arms"]["idea"], report.predictor(seed=5)(x)),
        (readings["references"]["mean"], average),
    ):
        expected = (np.abs(np.asarray(predicted - y)) ** [1, 2, 3]).mean(0)
        np.testing.assert_allclose(stored["moments"][1], expected, rtol=1e-4)


@pytest.mark.parametrize("finish", [lambda sums: sums[0], lambda sums: {"table": jnp.ones((2, 2))}])
def test_readings_of_another_form_are_refused(finish):
    with pytest.raises(InputError, match="readings of toy must be a dict of numbers and of 1-D curves"):
        run(replace(CURVED, signatures=()), with_readings(finish), protocol=ONE_TRIAL)
