"""`bench compare` on two saved runs."""

import json
from dataclasses import replace

import numpy as np
import optax
import pytest
from scipy.stats import permutation_test

import bench
from bench.cli.main import main
from tests.support import CURVED, LINEAR, a_race, a_win, codes, run


@pytest.fixture
def compare(capsys, tmp_path):
    def compared(*reports, options=("--json",), status=0):
        paths = [str(report.save(tmp_path / name)) for name, report in zip("ab", reports, strict=False)]
        capsys.readouterr()
        assert main(["compare", *paths, *options]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in options else out

    return compared


@pytest.fixture(scope="module")
def linear():
    return run(replace(LINEAR, name="straight"))


def test_the_second_idea_meets_the_first_seed_by_seed(compare, linear):
    result = compare(linear, a_win())
    scores = [report.to_dict()["idea"]["per_seed"] for report in (linear, a_win())]
    assert [result[role]["per_seed"] for role in ("baseline", "idea")] == scores
    exact = permutation_test((np.subtract(*scores),), np.mean, permutation_type="samples")
    assert result["comparison"]["p_value"] == pytest.approx(exact.pvalue)
    assert result["practical_verdict"] == "helps"
    assert "confounded" not in codes(result)
    assert "curved against straight" in compare(linear, a_win(), options=())


@pytest.mark.slow
def test_a_win_with_another_size_and_recipe_is_in_doubt(compare, linear):
    wide = bench.Idea(CURVED.build, name="wide", fixed={"width": 32}, optimizer=lambda lr: optax.adam(lr))
    result = compare(linear, run(wide, match="none"))
    assert {"confounded", "cost_mismatch"} <= set(codes(result, "doubts"))
    assert result["differences"]["optimizer"][0] == "AdamW"


def test_runs_on_other_seeds_are_refused(compare, linear):
    assert "differ in seeds" in compare(linear, run(seeds=3), status=2)


def test_a_run_that_was_judged_by_a_cost_is_refused(compare, linear):
    assert "judged by a cost" in compare(linear, a_race(), status=2)


def test_a_flag_for_tables_is_not_passed_over(compare, linear):
    assert "--unpaired is for a table" in compare(linear, linear, options=["--unpaired"], status=2)
    assert "a second one" in compare(linear, status=2)
