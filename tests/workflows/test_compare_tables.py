"""Tables whose rows are not all what they seem: failed runs, summaries, other units, other experiments."""

import itertools
import json
import re

import numpy as np
import pandas as pd
import pytest

from bench.cli.commands.compare import main
from bench.core.errors import InputError

A = [2.31, 2.36, 2.29, 2.34, 2.41, 2.38]
B = [2.22, 2.25, 2.21, 2.27, 2.33, 2.24]  # six wins: p = 2/64; any five of them: p = 2/32
LONG = ("--arm", "model", "--score", "loss")


@pytest.fixture
def run(tmp_path, capsys):
    def run(text, *flags, encoding="utf-8"):
        (path := tmp_path / "scores.csv").write_text(text, encoding=encoding)
        flags += () if "--higher-is-better" in flags else ("--lower-is-better",)
        main([str(path), "--baseline", "a", "--idea", "b", "--json", *flags])
        return json.loads(capsys.readouterr().out)

    return run


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def logged(column, usual, last, score=0):
    """A long table whose last run, in row 13, has this score and this word."""
    rows = [(arm, seed, own[seed], usual) for arm, own in (("a", A), ("b", B)) for seed in range(6)]
    return table(f"model,seed,loss,{column}", [*rows[:-1], ("b", 5, score, last)])


def warned(result):
    return {warning["code"]: warning["message"] for warning in result["warnings"]}


@pytest.mark.parametrize(
    "words",
    [
        ("status", "keep", "crash"),
        ("State", "finished", "running"),
        ("state", "TrialState.COMPLETE", "TrialState.FAIL", ""),
        ("job_state", "COMPLETED", "OUT_OF_MEMORY"),
        ("result", "ok", "error"),
        ("notes", "", "crashed"),
        ("lr", 0.1, 0.1, "crashed"),
    ],
)
def test_a_run_that_did_not_finish_counts_as_diverged(run, words):
    result = run(logged(*words), *LONG)
    assert (result["idea"]["per_seed"][5], result["idea"]["diverged"]) == (max(A), [5])
    assert result["practical_verdict"] == "inconclusive"
    assert "row 13" in warned(result)["unfinished"]


@pytest.mark.parametrize(
    "words",
    [
        ("state", "CA", "TX"),
        ("error", 0.1, 0.2),
        ("status", "keep", "discard"),
        ("success", 1, 0),
        ("notes", "", "no crash now"),
    ],
)
def test_other_words_leave_a_score_alone(run, words):
    assert run(logged(*words, score=B[5]), *LONG)["idea"]["per_seed"] == B


UNCLEAR = [
    ("done", True, False),
    ("diverged", 0, 1),
    ("exit_code", 0, 137),
    ("error", "", "RuntimeError: no memory"),
    ("notes", "", "killed at step 300"),
    ("outcome", "landed", "crashed"),
    ("status", "fertig", "abgebrochen"),
    ("status", "ok", ""),
]


@pytest.mark.parametrize(("column", "usual", "last"), UNCLEAR)
def test_a_possible_failure_that_decides_the_verdict_is_asked_about(run, column, usual, last):
    text = logged(column, usual, last, score=B[5])
    with pytest.raises(InputError, match=f"Row 13.*--failed '?{column}={last}.*--failed none"):
        run(text, *LONG)
    assert run(text, *LONG, "--failed", f"{column}={last}")["idea"]["diverged"] == [5]
    assert run(text, *LONG, "--failed", f"{column}!={usual}")["idea"]["diverged"] == [5]
    assert run(text, *LONG, "--failed", "none")["idea"]["per_seed"] == B
    assert run(text, *LONG, "--where", f"{column}={usual},{last}")["idea"]["per_seed"] == B


@pytest.mark.parametrize("words", UNCLEAR)
def test_a_possible_failure_that_decides_nothing_is_read_as_it_stands(run, words):
    result = run(logged(*words, score=2.4), *LONG)
    assert (result["idea"]["per_seed"][5], result["idea"]["diverged"]) == (2.4, [])
    assert "Row 13" in warned(result)["unfinished"]


def test_a_lone_zero_may_be_a_crash(run):
    text = logged("Zustand", "gut", "kaputt")
    with pytest.raises(InputError, match=r"Row 13.*--failed loss=0"):
        run(text, *LONG)
    assert run(text, *LONG, "--failed", "loss=0")["idea"]["diverged"] == [5]
    assert run(text, *LONG, "--where", "Zustand=gut,kaputt")["idea"]["per_seed"][5] == 0
    assert "Row 7" in warned(run(table("a,b", zip(A, [*A[1:], 0], strict=True))))["likely_marker"]
    assert "likely_marker" not in warned(run(table("a,b", [(3, 1), (4, 0), (2, 2), (5, 1)])))


def test_answers_leave_plain_labels_and_statuses_in_force(run):
    text = logged("status", "ok", "crashed") + "a,mean,2.35,\nb,mean,2.2,\n"
    result = run(text, *LONG, "--failed", "none", "--summary-rows", "none")
    assert (result["idea"]["n"], result["idea"]["diverged"]) == (6, [5])


def test_in_a_wide_table_a_status_speaks_of_its_own_arm(run):
    rows = [(seed, A[seed], "ok", B[seed], "failed" if seed == 2 else "ok") for seed in range(6)]
    result = run(table("seed,a,a_status,b,b_status", rows))
    assert (result["baseline"]["diverged"], result["idea"]["diverged"]) == ([], [2])


@pytest.mark.parametrize("label", ["Mean (n=5)", "Mittelwert", "平均", "", None])
@pytest.mark.parametrize("statistic", [np.mean, np.sum])
@pytest.mark.parametrize("row", [2, 7])
def test_a_summary_is_no_sixth_seed(run, label, statistic, row):
    rows = [(seed, A[seed], B[seed]) for seed in range(5)]
    rows.insert(row - 2, (label, round(statistic(A[:5]), 3), round(statistic(B[:5]), 3)))
    text = table("a,b", [cells[1:] for cells in rows]) if label is None else table("seed,a,b", rows)
    flags = () if label == "Mean (n=5)" else ("--summary-rows", str(row))
    if flags:
        with pytest.raises(InputError, match=" ".join(flags)):
            run(text)
    result = run(text, *flags)
    assert result["comparison"]["p_value"] == 2 / 32
    assert f"row {row}" in warned(result)["left_out"] and f"row {row}" in result["read"]


def test_the_summary_of_pandas_is_left_out(run):
    frame = pd.DataFrame({"a": A[:5], "b": B[:5]})
    for text in (pd.concat([frame, frame.describe()]).to_csv(index_label=label) for label in ("seed", "")):
        assert run(text)["idea"]["per_seed"] == B[:5]


def test_a_mean_and_a_deviation_without_labels_are_asked_about(run):
    summaries = [(f"{each(A[:4]):.3f}", f"{each(B[:4]):.3f}") for each in (np.mean, np.std)]
    text = table("b,a", [*zip(B[:4], A, strict=False), *(cells[::-1] for cells in summaries)])
    with pytest.raises(InputError, match="--summary-rows 6,7"):
        run(text, "--unpaired")
    assert run(text, "--unpaired", "--summary-rows", "none")["idea"]["n"] == 6


def test_a_run_that_ties_with_another_stays_whatever_its_name(run):
    rows = [(f"{arm}-{at}", arm, own[at]) for arm, own in (("a", A), ("b", B)) for at in range(6)]
    text = table("name,model,loss", [*rows, ("a-2-again", "a", min(A)), ("b-2-again", "b", min(B))])
    result = run(text, *LONG, "--unpaired")
    assert (result["baseline"]["n"], result["idea"]["n"], result["warnings"]) == (7, 7, [])


def test_a_way_of_pooling_is_no_summary(run):
    ways = ["cls", "attention", "first", "last", "max", "mean"]
    rows = [(way, arm, own[at]) for arm, own in (("a", A), ("b", B)) for at, way in enumerate(ways)]
    assert run(table("pooling,model,loss", rows), *LONG, "--unpaired")["idea"]["per_seed"] == B


def test_a_run_that_may_be_commented_out_is_asked_about(run):
    with pytest.raises(InputError, match="--summary-rows 8"):
        run(table("name,a,b", [*zip("uvwxyz", A, B, strict=True), ("# old", 1, 9)]))


def is_significant(differences):
    """The exact sign-flip test, on whole numbers."""
    signs = np.array(list(itertools.product((1, -1), repeat=len(differences))))
    return np.mean(np.abs(signs @ differences) >= abs(differences.sum())) <= 0.05


@pytest.mark.slow
def test_clean_tables_lose_no_row_and_stop_only_where_the_verdict_turns(run):
    rng = np.random.default_rng(0)
    for _ in range(300):
        hundredths = np.round(rng.normal((80, 80 - rng.uniform(0, 4)), 2, (8, 2)))
        try:
            result = run(table("a,b", [(f"{a:.2f}", f"{b:.2f}") for a, b in hundredths / 100]))
        except InputError as error:
            rows = np.array(re.search(r"--summary-rows ([\d,]+)\.", str(error))[1].split(","), int) - 2
            differences = hundredths[:, 0] - hundredths[:, 1]
            assert is_significant(differences) != is_significant(np.delete(differences, rows))
        else:
            assert result["idea"]["per_seed"] == (hundredths[:, 1] / 100).tolist()


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        ("Step", range(100, 700, 100)),
        ("epoch", range(1, 7)),
        ("Time", (0.4, 10.2, 19.9, 30.3, 41.0, 50.6)),
        ("Schritt", (1, 2, 5, 10, 20, 50)),
        ("lr", (10.0**-at for at in range(6))),
        ("model", (f"ckpt-{at}k" for at in range(6))),
    ],
)
def test_rows_that_a_column_describes_are_not_taken_for_seeds(run, column, labels):
    text = table(f"{column},a,b", zip(labels, A, B, strict=True))
    for flags in ((), ("--unpaired",)):
        with pytest.raises(InputError, match=f"--seed {column}"):
            run(text, *flags)
    assert run(text, "--seed", column)["comparison"]["p_value"] == 2 / 64


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        ("", (0, 1, 3, 4, 8, 9)),
        ("Lauf", (f"Lauf {at}" for at in range(6))),
        ("run", (3, 7, 8, 11, 42, 99)),
        ("c", sorted(A)),
        ("best_epoch", (9, 7, 12, 9, 8, 11)),
    ],
)
def test_a_count_of_runs_or_another_result_leaves_rows_paired_by_position(run, column, labels):
    assert run(table(f"{column},a,b", zip(labels, A, B, strict=True)))["comparison"]["p_value"] == 2 / 64


def test_a_long_table_of_two_curves_is_refused(run):
    rows = [(arm, 100 * at, own[at]) for arm, own in (("a", A), ("b", B)) for at in range(6)]
    with pytest.raises(InputError, match="'_step' says what the rows are"):
        run(table("model,_step,loss", rows), *LONG, "--unpaired")


def test_a_table_without_a_header(tmp_path, capsys):
    (path := tmp_path / "scores").write_text(table("my,scores", zip(A, B, strict=True)).partition("\n")[2])
    main([str(path), "--baseline", "column1", "--idea", "column2", "--lower-is-better", "--no-header"])
    assert "6 of 6 seeds" in (text := " ".join(capsys.readouterr().out.split())) and "no header" in text


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("seed,a,b\n,(ms),(s)\n0,71,0.07\n1,72,0.06\n", ()),
        ("a,b\n71%,73\n72%,75\n", ()),
        ("a (ms),b (s)\n71,0.07\n72,0.06\n", ("--baseline", "a (ms)", "--idea", "b (s)")),
        ("model,seed,loss,unit\na,0,71,ms\na,1,72,ms\nb,0,0.07,s\nb,1,0.06,s\n", LONG),
    ],
)
def test_mixed_units_are_refused(run, text, flags):
    with pytest.raises(InputError, match="units are mixed"):
        run(text, *flags)


@pytest.mark.parametrize(("row", "cells"), [(2, "-,-,-"), (2, ",(ms),(ms)"), (5, "seed,a,b")])
def test_units_and_a_repeated_header_are_left_out_and_named(run, row, cells):
    lines = table("seed,a,b", zip(range(6), A, B, strict=True)).splitlines()
    result = run("\n".join([*lines[: row - 1], cells, *lines[row - 1 :]]))
    assert (result["idea"]["per_seed"], f"row {row}" in warned(result)["left_out"]) == (B, True)


def test_words_in_a_first_row_without_seeds_may_be_a_run(run):
    result = run(table("a,b", [("crashed", "crashed"), *zip(A, B, strict=True)]))
    assert len(result["idea"]["per_seed"]) == 7


def test_one_arm_proves_the_decimal_mark_for_the_other(run):
    result = run("model;seed;loss\na;0;1,5\na;1;1,544\nb;0;1,428\nb;1;1,452\n", *LONG)
    assert result["idea"]["per_seed"] == [1.428, 1.452]


def test_fractions_beside_percentages_are_warned_of(run):
    assert "possible_units" in warned(run("a,b\n0.71,73\n0.72,75\n"))
    assert "possible_units" not in warned(run("a,b\n0.91,1.3\n0.72,1.5\n"))


def test_a_row_of_no_arm_is_left_out_unless_arms_are_named_once_each(run):
    result = run(logged("lr", 0.1, 0.1, B[5]) + ",0,9.5,0.1\n", *LONG)
    assert (result["idea"]["per_seed"], "row 14" in warned(result)["left_out"]) == (B, True)
    with pytest.raises(InputError, match="Name the arm in every row"):
        run("model,seed,loss\na,0,1\n,1,2\nb,0,3\n,1,4\n", *LONG)


def test_the_relative_change_says_that_it_is_geometric(tmp_path, capsys):
    (path := tmp_path / "scores.csv").write_text("a,b\n1,8\n4,8\n")
    main([str(path), "--baseline", "a", "--idea", "b", "--lower-is-better"])
    assert "+300.0% in the geometric mean" in capsys.readouterr().out


SWEEP = table(
    "seed,lr,data,a,b",
    [(s, lr, data, A[s] + lr, B[s]) for lr in (0.001, 1) for data in ("Wiki", "C4") for s in range(6)],
)


@pytest.mark.parametrize("conditions", [("lr=1e-3", "data=wiki"), ("lr != 1.0", "DATA==C4,c4")])
def test_where_picks_rows_by_meaning(run, conditions):
    result = run(SWEEP, *(word for condition in conditions for word in ("--where", condition)))
    assert result["baseline"]["per_seed"] == [score + 0.001 for score in A]


@pytest.mark.parametrize(
    ("condition", "message"),
    [("lr<1", "COLUMN=VALUE"), ("data=Wikki", "Did you mean 'Wiki'"), ("lr!=1,0.001", "no row with")],
)
def test_a_bad_condition_is_refused(run, condition, message):
    with pytest.raises(InputError, match=message):
        run(SWEEP, "--where", condition)


def test_a_guessed_encoding_is_stated_and_can_be_overruled(run):
    text = table("зерно,a,b", zip(range(6), A, B, strict=True))
    assert "cp1252" in warned(run(text, encoding="cp1251"))["encoding_guessed"]
    with pytest.raises(InputError, match="read as cp1252"):
        run(text, "--seed", "зерно", encoding="cp1251")
    assert not run(text, "--seed", "зерно", "--encoding", "cp1251", encoding="cp1251")["warnings"]
