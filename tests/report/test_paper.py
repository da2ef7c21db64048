import re

import pytest

import bench
from tests.report.support import KINDS, named, with_scores
from tests.support import SHORT, a_win

# The differences are -1 on seven seeds and -3 on one. The baseline's squared deviations sum to 42.
BASELINE, IDEA = [4.0, 5, 6, 7, 8, 9, 10, 11], [3.0, 4, 5, 6, 7, 8, 9, 8]


def cells(table, name):
    (row,) = [line for line in table.splitlines() if line.startswith(f"| {name} |")]
    return [cell.strip().replace("\\", "") for cell in row.strip("|").split("|")]


def test_a_row_has_the_sample_deviation_the_interval_p_and_the_cost():
    report = with_scores(BASELINE, IDEA)
    _, score, difference, p_value, params, _ = cells(report.to_table(), "linear")
    assert score == "7.5 ± 2.4"  # √(42 / 7), where the report's `std` is √(42 / 8) = 2.3
    mean, *ends = map(float, re.findall(r"-[\d.]+", difference))
    assert (mean, ends) == (-1.25, pytest.approx(report.to_dict()["comparison"]["ci95"], rel=1e-2))
    assert (p_value, params) == ("0.0078", "33")  # 2 / 256; 3 × 8 in the layer and 9 in the head


def test_the_caption_states_the_protocol():
    caption = a_win().to_table().splitlines()[-1]
    for fact in (
        "8 paired seeds",
        f"{SHORT['trials']} tuning trials",
        "validation data",
        "12 epochs",
        "Holm's correction for 2",
    ):
        assert fact in caption
    assert cells(a_win().to_table(), "linear")[3] == "0.016"  # twice 2 / 256
    assert "curved diverged on 1 of them" in KINDS["diverged"]().to_table()


def test_a_mean_keeps_the_digits_in_which_seeds_differ():
    report = with_scores([0.9991, 0.9995] * 4, [0.9, 0.8] * 4)
    assert cells(report.to_table(), "linear")[1] == "0.9993 ± 2.1e-4"
    assert r"linear & $0.9993 \pm 2.1{\times}10^{-4}$ & " in report.to_table("latex")


def test_latex_takes_no_name_for_a_command():
    table = named(r"\input{x}_50% & #1 $^~").to_table("latex")
    escaped = r"\textbackslash{}input\{x\}\_50\% \& \#1 \$\textasciicircum{}\textasciitilde{}"
    assert f"\nidea {escaped} & " in table
    assert r"\input" not in table
    assert {row.count(" & ") for row in table.splitlines() if row.endswith(r"\\")} == {6}


def test_what_cannot_be_tabled_is_refused():
    with pytest.raises(bench.InputError, match="latex, markdown"):
        a_win().to_table("word")
    with pytest.raises(bench.InputError, match="invalid"):
        KINDS["invalid"]().to_table()
