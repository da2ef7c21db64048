import os

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support import ROOT

NOTEBOOKS = {
    "1_first_verdict": "'helps'|'harms'|'inconclusive'",
    "2_your_idea": "{'confirmed': True, 'distinguishes': True}",
    "3_your_data": "'load': 3",
    "4_your_optimizer": "'share of the steps'",
    "5_three_edits": "'value_residual'",
}  # each with what its last cell shows
CELL = """\
import bench, flax.linen as nn
class Mine(nn.Module):
    @nn.compact
    def __call__(self, x):
        return {}
idea = bench.Idea(Mine)
"""
SHOW = """
from bench.experiment.checks.contract import check_shapes
from bench.experiment.fingerprint.source_hashes import source_hash
from tests.support import TOY
print(source_hash(idea), check_shapes(idea, TOY).message)
"""


@pytest.fixture
def execute(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))

    def code_cells(notebook):
        NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
        return [cell for cell in notebook.cells if cell.cell_type == "code"]

    return code_cells


def read(name):
    return nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)


def test_the_notebooks_are_stored_without_outputs():
    assert sorted(path.stem for path in (ROOT / "notebooks").glob("*.ipynb")) == list(NOTEBOOKS)
    assert [cell for name in NOTEBOOKS for cell in read(name).cells if cell.get("outputs")] == []


@pytest.mark.slow
@pytest.mark.parametrize(("name", "ending"), NOTEBOOKS.items(), ids=list(NOTEBOOKS))
def test_a_notebook_runs_and_shows_its_report(name, ending, execute, request):
    if name >= "3":  # which spend most of their time training
        request.getfixturevalue("optimised")
    cells = execute(read(name))
    runs = [cell for cell in cells if "bench.run(" in cell.source]
    assert runs
    for cell in runs:
        bar, report = (output.data for output in cell.outputs if "data" in output)
        assert bar == {"text/plain": ""}  # cleared at the end
        assert "<svg" in report["text/html"]
    shown = cells[-1].outputs[-1].data["text/plain"]
    assert any(words in shown for words in ending.split("|"))


@pytest.mark.slow
def test_a_notebook_cell_that_is_run_again_is_picked_up(execute):
    sources = [CELL.format("x @ x") + SHOW, CELL.format("nn.Dense(4)(x)") + SHOW]
    cells = execute(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources))))
    broken, fixed = (cell.outputs[-1].text for cell in cells)
    assert ":5: return x @ x" in broken
    assert "It maps" in fixed
    assert broken.split()[0] != fixed.split()[0]
