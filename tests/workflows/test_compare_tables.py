"""Tables whose rows are not all what they seem: failed runs, summaries, other units, other experiments."""

import json

import numpy as np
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
        ("done", True, False),
        ("diverged", 0, 1),
        ("exit_code", 0, 137),
        ("error", "", "RuntimeError: no memory"),
        ("notes", "", "killed at step 300"),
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
        ("notes", "", "no crash now"),
    ],
)
def test_other_words_leave_a_score_alone(run, words):
    assert run(logged(*words, score=B[5]), *LONG)["idea"]["per_seed"] == B


@pytest.mark.parametrize(
    ("words", "condition"),
    [
        (("status", "fertig", "abgebrochen"), "status=abgebrochen,fertig"),
        (("Zustand", "gut", "kaputt"), "Zustand=gut,kaputt"),
        (("status", "ok", ""), "status=,ok"),
    ],
)
def test_an_unknown_word_is_asked_about_and_the_answer_is_taken(run, words, condition):
    with pytest.raises(InputError, match=f"row 13.*--where {condition}"):
        run(logged(*words), *LONG)
    assert run(logged(*words), *LONG, "--where", condition)["idea"]["per_seed"][5] == 0


def test_a_lone_zero_is_warned_of(run):
    assert "row 13" in warned(run(logged("lr", 0.1, 0.1), *LONG))["likely_marker"]
    returns = logged("solved", "ja", "nein").replace("loss", "return")
    assert "likely_marker" in warned(run(returns, *LONG[:-1], "return", "--higher-is-better"))
    assert "likely_marker" not in warned(run(table("a,b", [(3, 1), (4, 0), (2, 2), (5, 1)])))


def test_in_a_wide_table_a_status_speaks_of_its_own_arm(run):
    rows = [(seed, A[seed], "ok", B[seed], "failed" if seed == 2 else "ok") for seed in range(6)]
    result = run(table("seed,a,a_status,b,b_status", rows))
    assert (result["baseline"]["diverged"], result["idea"]["diverged"]) == ([], [2])


@pytest.mark.parametrize("label", ["Mean (n=5)", "Mittelwert", "平均", "", None])
@pytest.mark.parametrize("statistic", [np.mean, np.sum])
@pytest.mark.parametrize("above", [False, True])
def test_a_summary_is_no_sixth_seed(run, label, statistic, above):
    runs = [(seed, A[seed], B[seed]) for seed in range(5)]
    summary = (label, round(statistic(A[:5]), 3), round(statistic(B[:5]), 3))
    rows = [summary, *runs] if above else [*runs, summary]
    result = run(table("a,b", [row[1:] for row in rows]) if label is None else table("seed,a,b", rows))
    assert result["comparison"]["p_value"] == 2 / 32
    assert f"row {2 if above else 7}" in warned(result)["left_out"]


def test_a_summary_that_takes_in_a_crash_is_still_found(run):
    means = table("", [("a", "alle", f"{np.mean(A):.3f}", ""), ("b", "alle", f"{sum(B[:5]) / 6:.3f}", "")])
    result = run(logged("status", "ok", "crash") + means, *LONG)
    assert (result["idea"]["n"], result["idea"]["diverged"]) == (6, [5])


@pytest.mark.parametrize(
    "text",
    [
        table("seed,a,b", [*zip(range(5), A, B, strict=False), ("Range", 0.12, 0.12)]),
        table("a,b", [(12, 7), (15, 9), (9, 4), (18, 12), (6, 3), (12, 7)]),
    ],
)
def test_a_row_that_may_be_a_summary_is_refused(run, text):
    with pytest.raises(InputError, match=r"row 7 .* may be a summary"):
        run(text)


def test_real_runs_are_never_left_out(run):
    for scores in np.random.default_rng(0).normal(1, 0.05, (20, 6, 2)).round(4):
        assert run(table("a,b", scores))["idea"]["per_seed"] == scores[:, 1].tolist()


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("a,b\n71%,73\n72%,75\n", ()),
        ("a,b\n(ms),(s)\n71,0.07\n72,0.06\n", ()),
        ("model,seed,loss,unit\na,0,71,ms\na,1,72,ms\nb,0,0.07,s\nb,1,0.06,s\n", LONG),
    ],
)
def test_mixed_units_are_refused(run, text, flags):
    with pytest.raises(InputError, match="units are mixed"):
        run(text, *flags)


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
