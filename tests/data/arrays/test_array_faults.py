"""Inputs that could be misread without a word."""

import flax.linen as nn
import numpy as np
import pandas as pd
import pytest

import bench
from bench.cli.arguments import parse
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.command import command_for
from bench.experiment.fingerprint.identity import config_of
from tests.support import CURVED, run

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 3))
LABELS = np.arange(60) % 3


@pytest.mark.parametrize(
    "labels",
    [
        np.ma.array(LABELS, mask=np.arange(60) == 5),
        np.ma.array(LABELS.astype(str), mask=np.arange(60) == 5),
        pd.Series(LABELS, dtype="Int64").mask(np.arange(60) == 5),
        pd.Series(LABELS, dtype="category").mask(np.arange(60) == 5),
    ],
)
def test_labels_stay_labels_when_one_is_missing(labels):
    data = bench.Track.from_arrays(X, labels).data
    assert (data["classes"], data["left_out"]["incomplete"]) == (["0", "1", "2"], 1)


def test_a_test_frame_is_read_by_name_and_its_targets_must_be_in_order():
    frame, test = (pd.DataFrame(each, columns=list("abc")) for each in (X, X + 1))
    in_order, reordered = (
        bench.Track.from_arrays(frame, X[:, 0], test=(test[list(names)], X[:, 0])) for names in ("abc", "cba")
    )
    assert in_order.data["hash"] == reordered.data["hash"]
    with pytest.raises(bench.InputError, match="one order"):
        bench.Track.from_arrays(X, frame, test=(X + 1, frame[list("cba")]))


@pytest.mark.slow
def test_sensitivity_does_not_depend_on_the_unit_and_a_short_track_is_only_noted():
    signatures = [bench.signatures.input_jacobian_norm(), bench.signatures.sensitivity(2, low=1e-6)]
    idea = bench.Idea(CURVED.build, signatures=signatures)
    protocol = {"name": "quick", "trials": 1, "epochs": 2}
    reports = [run(idea, bench.Track.from_arrays(X, unit * X[:, 0]), protocol=protocol) for unit in (1, 1000)]
    (norm, lagged), (same, _) = (report.to_dict()["mechanism_signature"]["checks"] for report in reports)
    np.testing.assert_allclose(same["per_seed"], norm["per_seed"], rtol=1e-2)
    assert (lagged["confirmed"], "no input at that lag" in lagged["note"]) == (False, True)


@pytest.mark.parametrize(
    ("word", "values"),
    [
        ("track.inputs=[CO(GT),T,f(a,b),x [m]]", [["CO(GT)", "T", "f(a,b)", "x [m]"]]),
        ("track.inputs=['a,b',T]", [["a,b", "T"]]),
        ("track.inputs=[]", [[]]),
        ("track.target=[bold]", ["[bold]"]),
        ("track.target=1.10", ["1.10"]),
        ("track.target=CO(GT),T", ["CO(GT)", "T"]),
        ("track.time=null", [None]),
        ("track.sheet=null", [None]),
    ],
)
def test_column_names_stay_text_on_the_command_line(word, values):
    assert list(parse(["-m", word]).values.values()) == [values]


def test_an_infinite_option_survives_in_the_recorded_command(tmp_path):
    (tmp_path / "data.csv").write_text("y\n" + "\n".join(map(str, [*X.ravel(), "inf"])))
    track = {"name": "series", "path": str(tmp_path / "data.csv"), "target": "y", "missing": np.inf}
    assert "track.missing=inf" in command_for(config_of(make_plan("rnn_small", track))).split()


def test_an_ablation_that_equals_the_idea_is_refused():
    with pytest.raises(bench.InputError, match="with itself"):
        make_plan("port_hamiltonian", "dynamics", protocol="v1", ablate=True)


def test_sowing_into_another_collection_is_explained():
    class Sower(nn.Module):
        @nn.compact
        def __call__(self, x):
            self.sow("losses", "size", x.sum())
            return x

    with pytest.raises(bench.InputError, match="Sow into 'intermediates'"):
        run(bench.Idea(Sower))
