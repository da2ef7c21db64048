"""`bench board --pairs`."""

import csv
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy.stats import permutation_test

from bench.cli.main import main
from tests.workflows.board.test_formats import NAMES, board  # noqa: F401
from tests.workflows.suite.support import BASELINE, HALVED, MIXED, content, failure, invalid, store


def ladder(seeds, ideas=5, **options):
    """Each idea scores above the one before on every seed."""
    base = [10.0 + seed for seed in range(seeds)]
    return [content([score + n for score in base], base, idea=f"idea{n}", **options) for n in range(ideas)]


@pytest.fixture
def pairs(board, tmp_path):  # noqa: F811
    def printed(*arguments, status=0):
        text = board(tmp_path, "--pairs", *arguments, status=status)
        return json.loads(text) if "--json" in arguments else text

    return printed


def words(text):
    return " ".join(text.split())


def test_each_pair_has_scipy_s_p_and_holm_s_correction_for_all_three(pairs, tmp_path):
    near = [score + 0.1 * (-1) ** seed + 0.02 * seed for seed, score in enumerate(HALVED)]
    scores = {"far": MIXED, "best": HALVED, "near": near}
    store(tmp_path, *(content(values, idea=name) for name, values in scores.items()))
    found = pairs("--json")["pairs"]
    assert [(each["idea"], each["other"], each["winner"]) for each in found] == [
        ("near", "best", None),
        ("far", "best", "best"),
        ("far", "near", "near"),
    ]
    for each in found:
        diffs = np.subtract(scores[each["idea"]], scores[each["other"]])
        exact = permutation_test((diffs,), np.mean, permutation_type="samples")
        assert (each["delta_mean"], each["p_value"]) == pytest.approx((diffs.mean(), exact.pvalue))
    assert [each["p_holm"] for each in found] == [found[0]["p_value"], 3 * 2 / 256, 3 * 2 / 256]
    text = words(pairs())
    assert "best has the best mean. These seeds cannot tell near from it" in text
    assert "near could be the best" in text
    assert "far behind the best" in text


@pytest.mark.parametrize("form", [[], ["--format=html"], ["--format=markdown"], ["--format=latex"]])
def test_too_few_seeds_are_said_to_be_that_and_never_a_tie(pairs, tmp_path, form):
    store(tmp_path, *ladder(8))
    text = words(pairs(*form))
    # 10 × 2 / 2⁸ = 0.078, and 10 × 2 / 2⁹ = 0.039.
    assert "With 10 pairs, 8 seeds cannot separate any two ideas" in text
    assert "9 seeds would do" in text
    assert "could be the best" not in text


@pytest.mark.parametrize(("seeds", "ideas", "is_enough"), [(8, 4, True), (8, 5, False), (9, 5, True)])
@pytest.mark.parametrize("higher", [False, True])
def test_the_seeds_that_it_asks_for_are_enough(pairs, tmp_path, seeds, ideas, is_enough, higher):
    store(tmp_path, *ladder(seeds, ideas, higher=higher))
    found = pairs("--json")["pairs"]
    assert found[0]["other"] == f"idea{ideas - 1 if higher else 0}"
    assert {(each["winner"] == each["other"], not each["too_few_seeds"]) for each in found} == {
        (is_enough,) * 2
    }


def test_the_correction_counts_every_track_and_what_top_hides(pairs, tmp_path):
    store(tmp_path, *ladder(8, 4), *ladder(8, 2, track="other"))
    assert {(each["n_pairs"], each["p_holm"]) for each in pairs("--json")["pairs"]} == {(7, 7 * 2 / 256)}
    text = pairs("--top=2", "--format=markdown")
    assert ("idea1" in text, "idea2" in text, "all 7 pairs" in text) == (True, False, True)
    assert "idea1" not in pairs("--top=1")


def test_only_what_compare_would_pair_is_paired(pairs, tmp_path, capsys):
    shuffled = content(MIXED[::-1], BASELINE[::-1], idea="b", seeds=range(7, -1, -1))
    shuffled["baseline"]["name"], shuffled["idea"]["diverged"] = "another", [2]
    again, shorter, broken = (content(HALVED, idea=name) for name in ("a", "shorter", "broken"))
    again["baseline"]["name"], broken["idea"]["diverged"] = "another", list(range(8))
    shorter["protocol"]["epochs"] = 1
    apart = [content(HALVED, idea="seeded", seeds=range(1, 9)), shorter, broken, invalid(idea="leaky")]
    store(tmp_path, content(HALVED, idea="a"), shuffled, again, *apart, failure("endless"))
    found = pairs("--json")
    assert sorted(each["path"] for each in found["left_out"]) == [f"run-00{n}" for n in range(3, 8)]
    assert main(["compare", str(tmp_path / "run-000"), str(tmp_path / "run-001"), "--json"]) == 0
    (pair,), alone = found["pairs"], json.loads(capsys.readouterr().out)["comparison"]
    assert (pair["delta_mean"], pair["p_value"]) == (alone["delta_mean"], alone["p_value"])
    text = words(pairs())
    assert "Some seeds of b diverged" in text
    assert [float(end) for end in re.search(r"\[(\S+), (\S+)\]", text).groups()] == pytest.approx(
        alone["ci95"], rel=0.005
    )


def test_a_seed_that_diverged_keeps_the_bad_score_of_its_run(pairs, tmp_path):
    """With the pair's worst score in its place, `fragile` would win, at p = 0.031."""
    fragile = content([50.0, 50.0, *[1.0] * 6], idea="fragile")
    fragile["idea"]["diverged"] = [0, 1]
    store(tmp_path, fragile, content([2.0] * 8, idea="solid"))
    (pair,) = pairs("--json")["pairs"]
    assert (pair["other"], pair["winner"], pair["delta_mean"]) == ("solid", None, (2 * 48 - 6) / 8)


@pytest.mark.parametrize("form", [[], ["--format=markdown"], ["--format=latex"]])
@pytest.mark.parametrize("times", [1, 10])
def test_a_lead_that_size_may_explain_is_in_doubt(pairs, tmp_path, form, times):
    best = content(HALVED, idea="best")
    best["idea"]["params"] *= times
    store(tmp_path, best, content(BASELINE, idea="other"))
    text = words(pairs(*form))
    assert "A pair has no controls" in text
    assert ("The lead of best over other is in doubt (cost" in text) is (times > 1)


def test_the_methods_give_the_pairs_their_own_level_and_no_controls(pairs, tmp_path):
    store(tmp_path, *ladder(8, 3, alpha=0.008), failure("endless"))
    text = words(pairs("--format=methods"))
    assert "3 pairs of ideas against each other: by the two-sided sign-flip test at the 0.05 level" in text
    assert "uncorrected 95\\% intervals and no controls" in text
    assert "leaves out 1 experiment that failed" in text


def test_without_a_pair_the_error_says_why(pairs, tmp_path):
    store(tmp_path, content(HALVED, idea="a"), content(MIXED, idea="b", seeds=range(1, 9)))
    assert "no other idea on its data and seeds" in pairs("--out", tmp_path / "a.csv", status=2)
    assert not (tmp_path / "a.csv").exists()


def test_the_matrix_and_the_picture_hold_the_differences(pairs, tmp_path):
    store(tmp_path, content(HALVED, idea="half"), content(BASELINE, idea="whole"))
    assert "(1) half – +50%** (2) whole -50%** –" in words(pairs())
    out = tmp_path / "a.csv"
    assert main(["figure", str(tmp_path), "pairs", "--out", str(out)]) == 0
    rows = [row for row in csv.DictReader(out.read_text().splitlines()) if row["kind"] == "seed"]
    assert [(row["series"], float(row["x"])) for row in rows] == [("whole minus half", x) for x in HALVED]


def test_names_stay_text_in_every_format(pairs, tmp_path):
    runs = [
        content([score + n for score in HALVED], idea=name, track=NAMES[0]) for n, name in enumerate(NAMES)
    ]
    store(tmp_path, *runs)
    outs = [f"--out={tmp_path / 'a'}.{suffix}" for suffix in ("html", "md", "tex", "csv", "json")]
    assert "\x1b" not in pairs(*outs) + pairs(*outs)  # the second time replaces them
    drawn = [f"--out={tmp_path / 'b'}.{suffix}" for suffix in ("svg", "csv")]
    assert main(["figure", str(tmp_path), "pairs", *drawn]) == 0
    rendered = MarkdownIt().enable("table").render((tmp_path / "a.md").read_text())
    for text in (rendered, (tmp_path / "a.html").read_text(), (tmp_path / "b.svg").read_text()):
        assert not re.search("<(script|img)", text)
    for name in ("a.csv", "b.csv"):
        cells = [cell for row in csv.reader((tmp_path / name).read_text().splitlines()) for cell in row]
        assert {cell[0] for cell in cells if "=1+1" in cell} == {"'"}
    if shutil.which("pdflatex"):
        paper = (
            r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{a}\end{document}"
        )
        command = ["pdflatex", "-halt-on-error", "-no-shell-escape", paper]
        done = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:]
