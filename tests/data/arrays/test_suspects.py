"""Leaks, ids, copies, markers and stray labels: none decides a verdict in silence."""

import numpy as np
import pandas as pd
import pytest

import bench
from bench.cli.arguments import parse
from bench.data.arrays.markers import marker_warnings
from bench.tracks.table import track as table
from tests.data.arrays.support import codes_of, encoded, rows_of

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(240, 3)).round(4)
Y = (X.sum(1) + RANDOM.normal(size=240)).round(4)
FRAME = pd.DataFrame(X, columns=list("abc"))
WIDE = np.arange(10.0, 3000, 10)


@pytest.fixture
def saved(tmp_path):
    def save(frame, name="data.csv"):
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("code", "column"), [("target_leak", 3 * Y + 0.01 * X[::-1, 0]), ("row_id", np.arange(240.0) + 7)]
)
def test_a_leak_or_an_id_is_left_out_of_a_frame_and_an_array_until_it_is_kept(code, column):
    frame = FRAME.assign(odd=column)
    for x, name in ((frame, "odd"), (frame.to_numpy(), 3)):
        track, kept = (bench.Track.from_arrays(x, Y, keep=keep) for keep in ((), [name]))
        assert (codes_of(track), track.data["columns_left_out"], codes_of(kept)) == ([code], [str(name)], [])
        assert np.asarray(encoded(kept, range(240)))[:, 0, 3].any()
    assert not track.encoder(8).apply({}, frame.to_numpy()[0])[0, 3]  # as a predictor is given it
    assert bench.Track.from_arrays(frame, Y).data["hash"] == bench.Track.from_arrays(FRAME, Y).data["hash"]


def test_the_only_column_stays_and_an_unknown_one_cannot_be_kept():
    track = bench.Track.from_arrays(X[:, :1], 2 * X[:, 0])
    assert (codes_of(track), track.data["columns_left_out"]) == (["target_leak"], [])
    with pytest.raises(bench.InputError, match="'d'"):
        bench.Track.from_arrays(FRAME, Y, keep="d")
    with pytest.raises(bench.InputError, match="from: 0, 1, "):
        bench.Track.from_arrays(X, Y, keep=77)


def test_what_a_group_has_in_common_is_no_leak():
    patient = np.arange(2400) // 60
    x = np.column_stack([X[patient], RANDOM.normal(size=2400)])
    assert codes_of(bench.Track.from_arrays(x, Y[patient], groups=patient)) == []


@pytest.mark.parametrize(
    "label", [None, lambda row: f"r{row}", lambda row: f"r{row}" if row % 2 and row > 40 else ""]
)
def test_copies_stay_in_one_split_whatever_an_unused_column_says(label):
    case = np.arange(240) % 60
    frame = FRAME.iloc[case].reset_index(drop=True)
    if label:
        frame["name"] = [label(int(case[row])) and f"r{row}" for row in range(240)]
    track = bench.Track.from_arrays(frame, Y[case])
    assert all(sum(len(set(case[rows])) for rows in rows_of(track, seed)) == 60 for seed in (0, 5))


@pytest.mark.parametrize(
    ("values", "marker"),
    [
        ([*WIDE, *[-999.9] * 40], "-999.9"),
        ([*WIDE, -3.5, *[-999] * 40], "-999"),
        ([*WIDE, -999], "-999"),
        ([0, 1] * 20 + [-999], "-999"),
        ([*X[:, 0], *[-200] * 5], "-200"),
        ([*range(18, 90), -1, -1], "-1"),
        ([*range(90, 140), 0, 0, 0], "0"),
        ([*range(100), 9999], "9999"),
    ],
)
def test_a_marker_is_refused(values, marker):
    with pytest.raises(bench.InputError, match=f"<{marker}>"):
        marker_warnings(np.array(values, float), str, "<{}>".format)


@pytest.mark.parametrize(
    "values",
    [
        [3, 4, 4, 5, 6, 6, *[8] * 30],  # cylinders
        [*np.linspace(0, 263, 200), *[512.3292] * 3],  # fares
        [*np.linspace(0, 263, 200), *[512] * 3],
        [*range(10, 900, 7), 949, 999, 999],  # prices
        [-1, 0, 1, 2, 3, 4] * 9,
        [*[0] * 50, *range(160, 1400, 13)],
        *(RANDOM.lognormal(size=(20, 300)).round(1)),
    ],
)
def test_ordinary_extremes_raise_nothing(values):
    assert marker_warnings(np.array(values, float), str, str) == []


def test_a_marker_in_arrays_is_refused_until_its_column_is_kept():
    marked = np.where(np.arange(240) % 9, X[:, 1], -999)
    for x, y, name in (
        (FRAME.assign(b=marked), Y, "b"),
        (np.c_[X[:, 0], marked][:, None], Y, "1"),
        (X, marked, "y"),
    ):
        with pytest.raises(bench.InputError, match=rf"-999 occurs 27 times.*keep=\['{name}'\]"):
            bench.Track.from_arrays(x, y)
        assert bench.Track.from_arrays(x, y, keep=[name]).data["rows"] == 240


def test_the_advice_on_a_zero_erases_it_in_its_own_column_alone(saved):
    dose = np.where(np.arange(240) % 10, 100 + np.arange(240) % 31, 0)
    path = saved(FRAME.assign(**{"dose (mg)": dose, "pets": np.arange(240) % 3, "ill": (Y > 0) * 1}))
    with pytest.raises(bench.InputError, match=r"track\.missing") as refusal:
        table(path, "ill")
    (missing,), (keep,) = parse(
        [word for word in str(refusal.value).split("'") if word.startswith("track.")]
    ).values.values()
    assert table(path, "ill", keep=keep).data["missing"]["dose (mg)"] == 0
    found = table(path, "ill", missing=missing).data["missing"]
    assert (found["dose (mg)"], found["pets"], found["ill"]) == (24, 0, 0)
    everywhere = table(path, "ill", missing=0).data
    assert (everywhere["classes"], everywhere["missing"]["pets"]) == (["0", "1"], 80)
    with pytest.raises(bench.InputError, match="'cats'"):
        table(path, "ill", missing={"cats": 0})


def test_a_stray_label_is_named_and_never_changes_what_a_metric_means(saved):
    path = saved(FRAME.assign(paid=np.where(np.arange(240) == 6, "tru", np.where(Y > 0, "true", "false"))))
    for metric in ("f1", "auc"):
        with pytest.raises(bench.InputError, match=r"'tru', of .*row 8.*nearest class is 'true'"):
            table(path, "paid", metric=metric)
    assert codes_of(table(path, "paid")) == ["rare_class"]


def test_a_class_of_the_test_alone_is_given_its_nearest():
    y = np.where(Y > 0, "tall", "short")
    with pytest.raises(bench.InputError, match=r"'(tall|short)\.'.*nearest class is '\1'"):
        bench.Track.from_arrays(X, y, test=(X + 1, np.char.add(y, ".")))


def test_codes_that_are_mostly_digits_are_categories_and_amounts_with_a_unit_are_refused(saved):
    numbers = 500 + np.arange(240) % 11
    codes, amounts = (
        [odd.format(n) if row % 5 == 0 else str(n) for row, n in enumerate(numbers)]
        for odd in ("PC {}", "{} kg")
    )
    for track in (
        table(saved(FRAME.assign(z=codes, y=Y)), "y"),
        bench.Track.from_arrays(FRAME.assign(z=codes), Y),
    ):
        assert ("'z' (22)" in " ".join(track.data["summary"]), codes_of(track)) == (True, ["ambiguous_input"])
    with pytest.raises(bench.InputError, match="500 kg"):
        table(saved(FRAME.assign(z=amounts, y=Y)), "y")


def test_rounding_noise_in_the_training_rows_is_not_scaled_up():
    drift = np.where(np.arange(240) < 220, (np.arange(240) % 3 - 1) * 5e-17, 1.0)
    for x in (FRAME.assign(drift=drift), np.c_[X, drift]):
        assert np.abs(encoded(bench.Track.from_arrays(x, Y, shuffle=False), range(240))).max() < 10


def test_a_frame_s_text_and_nulls_are_believed():
    frame = pd.DataFrame({"zip": ["01234", "99501"] * 120, "word": ["nan", "NA", None] * 80})
    data = bench.Track.from_arrays(frame, Y).data
    assert ("'zip' (2), 'word' (2)" in " ".join(data["summary"]), data["missing"]["word"]) == (True, 80)
