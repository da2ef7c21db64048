"""The examples of training ideas stay short, and build. docs/training.md has the command that runs them."""

import runpy

import pytest

import bench
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.checks.contract import check_shapes
from bench.experiment.controls.recipes import changes_of
from tests.support import ROOT

EXAMPLES = sorted((ROOT / "examples/training").glob("*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_has_at_most_15_lines_and_changes_only_the_training(path, monkeypatch):
    plans = []
    monkeypatch.setattr(bench, "run", lambda *given, **options: plans.append(make_plan(*given, **options)))
    runpy.run_path(str(path))
    (plan,) = plans
    assert len(path.read_text(encoding="utf-8").splitlines()) <= 15
    assert changes_of(plan) and "model" not in changes_of(plan)
    assert (clause := check_shapes(plan.idea, plan.backend.track)).passed, clause.message
