"""The `table` track."""

import csv
import datetime
import io

import numpy as np
import pandas as pd
import pytest

import bench
from bench.cli.arguments import parse
from bench.tracks.table import track
from tests.data.arrays.support import codes_of, encoded, rows_of
from tests.support import ROOT

SAMPLE = ROOT / "tests/data/table/loans.csv"
HEADER, *ROWS = csv.reader(io.StringIO(SAMPLE.read_text(encoding="utf-8")))
CLEAN = track(SAMPLE, "default")


@pytest.fixture
def saved(tmp_path):
    def save(rows, separator=",", encoding="utf-8", name="loans.csv"):
        with (tmp_path / name).open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=separator).writerows(rows)
        return tmp_path / name

    return save


def edited(name, edit, only=None):
    at = HEADER.index(name)
    rows = [
        [*row[:at], edit(row[at]) if only in (None, n) else row[at], *row[at + 1 :]]
        for n, row in enumerate(ROWS)
    ]
    return [HEADER, *rows]


def test_it_reads_what_pandas_reads_and_says_how():
    frame = pd.read_csv(SAMPLE, parse_dates=["opened"], dtype={"owner": str})
    in_memory = bench.Track.from_arrays(frame.drop(columns="default"), frame["default"])
    assert CLEAN.data["hash"] == in_memory.data["hash"]
    np.testing.assert_array_equal(encoded(CLEAN, range(80)), encoded(in_memory, range(80)))
    summary = " ".join(CLEAN.data["summary"])
    for words in (
        "classes 'no', 'yes'",
        "'income', 'rate', 'years'.",
        "days: 'opened'",
        "'region' (4), 'owner' (2)",
    ):
        assert words in summary
    (warning,) = CLEAN.notices
    assert (warning.code, "'loan_id'" in warning.message) == ("row_id", True)


def total(label):
    sums = [f"{sum(float(row[at] or 0) for row in ROWS):.3f}" for at in (2, 3, 4)]
    return [HEADER, *ROWS, ["", "", *sums, label, "", ""]]


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([HEADER, *([cell.replace(".", ",") for cell in row] for row in ROWS)], {"separator": ";"}),
        ([HEADER, *ROWS], {"separator": "\t", "encoding": "utf-16"}),
        ([HEADER, *ROWS], {"encoding": "cp1252"}),
        ([["Loans of 2024"], [], [name.upper() for name in HEADER], *ROWS[:9], [""] * 8, *ROWS[9:], []], {}),
        (edited("opened", lambda text: f"{datetime.date.fromisoformat(text):%d/%m/%Y}"), {}),
        (edited("opened", lambda text: f"{datetime.date.fromisoformat(text):%b %d, %Y}"), {}),
        (edited("default", str.upper, only=5), {}),
        (edited("region", lambda text: text or "N/A"), {}),
        (edited("rate", lambda text: f"{100 * float(text):.1f}%"), {}),
        (total("Total"), {}),
        ([HEADER, *ROWS, ["Total", "", "1", "", "", "", "", "31"]], {}),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_data(rows, options, saved):
    assert track(saved(rows, **options), "default").data["hash"] == CLEAN.data["hash"]


def test_a_row_that_may_be_a_total_is_asked_about_unless_it_is_unused(saved):
    path = saved(total("Summe"))
    assert rows_of(track(path, "default")) == rows_of(CLEAN)
    with pytest.raises(bench.InputError, match=r"row 82.*summary_rows=\[82\]"):
        track(path, "rate")
    assert track(path, "rate", summary_rows=[82]).data["hash"] == track(SAMPLE, "rate").data["hash"]


def test_a_last_name_is_no_summary(saved):
    rows = [
        ["name", "x", "y"],
        *([name, at % 7, at % 3] for at, name in enumerate(["Ann", "Bo"] * 20 + ["Max"])),
    ]
    assert sum(map(len, rows_of(track(saved(rows), "y")))) == 41


def test_a_file_without_a_header(saved):
    numbered = track(saved(ROWS), "column8", header=False)
    np.testing.assert_array_equal(numbered.source[0], CLEAN.source[0])
    assert parse(["track.header=false", "track.separator=;"]).values == {
        "track.header": [False],
        "track.separator": [";"],
    }


@pytest.mark.parametrize("save", [pd.DataFrame.to_parquet, pd.DataFrame.to_excel])
def test_a_typed_file_is_believed(tmp_path, save):
    rng = np.random.default_rng(0)
    columns = {
        "zip": rng.choice(["01234", "20500", "90210"], 60),
        "x": rng.normal(size=60),
        "region": ["NA", "EU", "NA", None, "AS"] * 12,
    }
    path = tmp_path / ("a.xlsx" if save is pd.DataFrame.to_excel else "a.parquet")
    save(pd.DataFrame(columns, index=rng.permutation(600)[:60]), path)
    data = track(path, "region").data
    assert (data["classes"], data["left_out"]["incomplete"]) == (["AS", "EU", "NA"], 12)
    assert set(data["columns"]) - {"region"} == {"zip", "x"}
    assert "'zip' (3)" in " ".join(data["summary"])


def test_formulas_without_values_are_no_categories(tmp_path):
    pd.DataFrame({"x": [f"=B{at + 2}*2" for at in range(40)], "y": range(40)}).to_excel(
        path := tmp_path / "a.xlsx"
    )
    with pytest.raises(bench.InputError, match=r"row 2, column 'x'.*formula without a value"):
        track(path, "y")


def test_options_choose_the_columns_and_the_task():
    chosen = track(SAMPLE, "RATE", ignore=["loan_id", "opened"], categories="years")
    assert (chosen.metric.name, chosen.notices) == ("MSE", [])
    assert "'years' (8)" in " ".join(chosen.data["summary"])
    assert track(SAMPLE, "years", inputs="rate").data["classes"] == list("12345678")
    assert track(SAMPLE, "years", inputs="rate", metric="mae").data["classes"] is None
    assert parse(["track.ignore=[CO(GT),1.10]"]).values == {"track.ignore": [["CO(GT)", "1.10"]]}


def test_a_group_stays_in_one_split_and_is_no_input():
    grouped = track(SAMPLE, "default", group="years")
    assert sum(len({ROWS[row][4] for row in rows}) for rows in rows_of(grouped)) == 8
    assert "years" not in grouped.data["columns"]


def test_a_test_file_is_read_by_the_names_of_its_columns(saved):
    test = saved([row[::-1] for row in [HEADER, *ROWS[60:]]], name="test.csv")
    both = track(saved([HEADER, *ROWS[:60]]), "default", test_path=test)
    assert rows_of(both)[2] == list(range(60, 80))
    np.testing.assert_array_equal(both.source[0], CLEAN.source[0])


def test_none_is_a_class_and_an_empty_target_is_left_out(saved):
    rows = edited("default", {"no": "None", "yes": "Late"}.get)
    rows[3][-1] = ""
    data = track(saved(rows), "default").data
    assert (data["classes"], data["left_out"]["incomplete"]) == (["Late", "None"], 1)


def test_letter_case_counts_only_where_it_is_asked_to(saved):
    path = saved([["gene", "dose", "y"], *([("AA", "Aa", "aa")[at % 3], at / 7, at % 2] for at in range(60))])
    assert "'Aa' was read as 'AA'" in track(path, "y").notices[0].message
    assert "'gene' (3)" in " ".join(track(path, "y", categories="gene").data["summary"])


def test_a_column_made_from_the_target_is_left_out_until_it_is_kept(saved):
    rows = [
        [*HEADER, "recovered"],
        *([*row, 100 + at % 9 if row[-1] == "yes" else 0] for at, row in enumerate(ROWS)),
    ]
    without, kept = (track(saved(rows), "default", keep=keep) for keep in ((), "Recovered"))
    assert ("target_leak" in codes_of(without), without.data["hash"]) == (True, CLEAN.data["hash"])
    assert ("target_leak" in codes_of(kept), "recovered" in kept.data["columns"]) == (False, True)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (edited("income", lambda text: "a lot", only=5), {}, "row 7, column 'income'.*track.categories"),
        (edited("opened", lambda text: "soon", only=5), {}, "row 7, column 'opened'"),
        (
            edited("opened", lambda text: f"0{int(text[-1]) % 8 + 1}/0{int(text[-2]) + 1}/2024"),
            {},
            "track.date_order",
        ),
        (edited("default", lambda text: "no"), {}, "fewer than two classes: every label is 'no'"),
        (edited("default", lambda text: "?"), {}, "has no values"),
        (
            edited("default", lambda text: "maybe", only=79),
            {"shuffle": False},
            "'maybe', of .*row 81, column",
        ),
        ([HEADER, *ROWS], {"task": "regression"}, "row 2, column 'default'"),
        ([HEADER, *ROWS], {"group": "region"}, "row 11, column 'region' is empty"),
        ([HEADER, *ROWS], {"ignore": "loanid"}, "Did you mean 'loan_id'"),
        ([HEADER, *ROWS], {"inputs": "default"}, "is the target"),
    ],
)
def test_bad_input_is_refused_with_its_row_and_column(rows, options, message, saved):
    with pytest.raises(bench.InputError, match=message):
        track(saved(rows), "default", **options)
