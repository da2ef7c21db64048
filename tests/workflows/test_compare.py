import io
import json
import math
import subprocess
import sys
from pathlib import Path

import pytest

from bench.cli.commands.compare import main
from bench.core.errors import InputError
from bench.core.verdict import BETTER, NO_DIFFERENCE, WORSE
from bench.workflows.compare.compare import compare

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"
BASELINE = [10, 12, 11, 13, 9, 10, 12, 11]
IDEA = [8, 10, 8, 11, 7, 6, 10, 12]  # one loss, smaller than every win: p = 4/256
WIDE = "seed,a,b\n" + "".join(
    f"{seed},{a},{b}\n" for seed, (a, b) in enumerate(zip(BASELINE, IDEA, strict=True))
)
LONG_FLAGS = ("--arm", "model", "--score", "loss")


def long_rows(task, idea=IDEA):
    rows = [f"{task},a,{seed},{score}\n" for seed, score in enumerate(BASELINE)]
    return "".join(rows + [f"{task},B,{seed}.0,{score}\n" for seed, score in enumerate(idea)][::-1])


LONG = "task,model,seed,loss\n" + long_rows("t")


@pytest.fixture
def run(tmp_path, capsys):
    def run(text, *flags):
        (path := tmp_path / "scores.csv").write_text(text, encoding="utf-8")
        flags += () if "--higher-is-better" in flags else ("--lower-is-better",)
        assert main([str(path), "--baseline", "a", "--idea", "b", "--json", *flags]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_lists_mappings_and_both_layouts_agree(run):
    expected = compare(BASELINE, IDEA, higher_is_better=False).to_dict()["comparison"]
    assert (expected["p_value"], expected["verdict"]) == (4 / 256, BETTER)
    shuffled = {str(seed): IDEA[seed] for seed in reversed(range(8))}
    by_seed = compare(dict(enumerate(BASELINE)), shuffled, higher_is_better=False)
    assert by_seed.to_dict()["comparison"] == expected
    assert run(WIDE)["comparison"] == expected
    assert run(LONG + "t,other,0,failed\n", *LONG_FLAGS)["comparison"] == expected


def test_flags(run):
    assert run(WIDE, "--higher-is-better")["comparison"]["verdict"] == WORSE
    close = run("a,b\n" + "100,101\n100,99\n" * 4, "--margin", "5%", "--effect", "0.01")
    assert (close["practical_verdict"], close["comparison"]["effect"]) == ("neutral", 0.01)
    uneven = run("a,b\n5,1\n6,2\n7,3\n8,4\n9,\n", "--unpaired")
    assert uneven["comparison"]["p_value"] == 2 / math.comb(9, 4)
    assert "row 6" in uneven["warnings"][0]["message"]


@pytest.mark.parametrize("higher_is_better", [False, True])
@pytest.mark.parametrize("arm", ["baseline", "idea"])
@pytest.mark.parametrize("score", [math.nan, math.inf, -math.inf])
def test_a_diverged_seed_stays_with_the_worst_score(arm, score, higher_is_better):
    arms = {"baseline": list(BASELINE), "idea": list(IDEA)}
    arms[arm][1] = score
    result = compare(**arms, higher_is_better=higher_is_better).to_dict()
    json.dumps(result, allow_nan=False)
    assert (result[arm]["per_seed"][1], result[arm]["diverged"]) == (6 if higher_is_better else 13, [1])
    assert (result["comparison"]["n_pairs"], result["comparison"]["imputed"]) == (8, True)
    assert result["warnings"][0]["code"] == "diverged"


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (WIDE + "Mean,11,9\n", ()),
        (WIDE.replace("seed", "run") + "Mean,11,9\n", ()),
        (WIDE + "8,,\n", ()),
        (LONG + "Total,,56,160\n", LONG_FLAGS),
    ],
)
def test_a_row_that_is_no_run_is_named_and_left_out(run, text, flags):
    result = run(text, *flags)
    assert (result["comparison"]["n_pairs"], result["warnings"][0]["code"]) == (8, "left_out")


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (WIDE + "7,1,2\n", (), "seed 7 of a is present twice, in rows 9 and 10"),
        (WIDE + "8,1,\n", (), "row 10, column 'b': seed 8 of b has no score"),
        (WIDE + ",31,5\n", (), "row 10, column 'seed' is empty"),
        (LONG + "t,a,8,1\n", LONG_FLAGS, "b has no score for seed 8"),
        (LONG + long_rows("u"), LONG_FLAGS, "give --task"),
        (LONG + "u,a,0,1\n", (*LONG_FLAGS, "--task", "task"), "Task 'u'"),
        (LONG.replace("seed", "run"), LONG_FLAGS, "Give --seed"),
        (LONG.replace("B", "bb"), LONG_FLAGS, "Did you mean 'bb'"),
        (LONG, (), "add --arm 'model'"),
        (LONG, ("--arm", "model"), "both --arm and --score"),
        (WIDE, ("--idea", "A"), "two roles"),
        ("a,b\n1,nan\n2,nan\n", (), "b has no finite score"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_table_that_cannot_be_paired_is_refused(run, text, flags, message):
    with pytest.raises(InputError, match=message):
        run(text, *flags)


@pytest.mark.parametrize(
    ("baseline", "idea", "message"),
    [
        ({0: 1, "0": 2}, {0: 1}, "Seed 0 is present twice"),
        ({0: 1, 1: 2}, {0: 1, 2: 2}, "baseline has no score for seed 2; idea has no score for seed 1"),
        ({5: 1}, [1], "two mappings, or two lists"),
        ([1, None], [1, 2], "seed 1: expected one number"),
        ([[1, 2]], [[1, 2]], "expected one number"),
        (1.0, 2.0, "list of scores"),
    ],
)
def test_bad_arguments(baseline, idea, message):
    with pytest.raises(InputError, match=message):
        compare(baseline, idea, higher_is_better=False)


def test_tasks_are_judged_under_holm(run):
    flags = (*LONG_FLAGS, "--task", "task")
    clear = long_rows("clear", [score - 1 for score in BASELINE])
    nulls = [long_rows(f"null{index}", BASELINE) for index in range(5)]
    found = run(LONG + clear + "".join(nulls[:3]), *flags)["comparison"]
    assert (found["clear"]["p_holm"], found["clear"]["verdict"]) == (5 * 2 / 256, BETTER)
    assert (found["t"]["p_holm"], found["t"]["verdict"]) == (4 * 4 / 256, NO_DIFFERENCE)
    assert found["t"]["ci95"][0] <= 0 <= found["t"]["ci95"][1]
    (warning,) = run(LONG + clear + "".join(nulls), *flags)["warnings"]
    assert "7 comparisons, none can be significant" in warning["message"]


def test_names_stay_text_in_any_terminal(tmp_path, monkeypatch):
    (path := tmp_path / "scores.csv").write_text(WIDE.replace("a,b", "[bold]é,b\x07"), encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii"))
    main([str(path), "--baseline", "[bold]é", "--idea", "b\x07", "--lower-is-better"])
    terminal.seek(0)
    assert terminal.readline() == f"b\\x07 against [bold]\\xe9, lower is better: {BETTER}; helps\n"


def test_neither_command_imports_jax(tmp_path):
    (path := tmp_path / "scores.csv").write_text(WIDE)
    script = (
        "import sys, bench.cli.commands.audit, bench.cli.commands.compare;"
        "bench.cli.commands.compare.main([*sys.argv[1:], '--baseline', 'a', '--idea', 'b']);"
        "sys.exit('jax' in sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script, path, "--lower-is-better"], cwd=ROOT, check=True, capture_output=True
    )


@pytest.mark.skipif(not DATA.is_dir(), reason="the public data files are not beside this checkout")
def test_darwins_maize_gives_fishers_p(capsys):
    main([str(DATA / "ZeaMays.csv"), "--baseline", "self", "--idea", "cross", "--higher-is-better", "--json"])
    comparison = json.loads(capsys.readouterr().out)["comparison"]
    assert comparison["p_value"] == 1726 / 32768
    assert comparison["ci95"] == pytest.approx([-0.0208, 5.125], abs=5e-5)
