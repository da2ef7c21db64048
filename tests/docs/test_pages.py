"""Each page of the manual opens with an example that runs in an empty folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.test_interface import BLOCK
from tests.support import ROOT

# For each page, words that its example prints, or files that it writes.
SIGNS = {
    "index": ["symplectic", "runs/first/report.html"],
    "layer": ["transformer_tiny", "bits"],
    "training": ["lion", "steps"],
    "data": ["400 rows", "linear"],
    "script": ["HELPS", "runs/tanh/report.html"],
    "gate": ["status 3", "status 4", "search.html"],
    "batch": ["2 reports"],
    "paper": ["seeds.pdf", "table.tex"],
    "method": ["7 of 8"],
    "reports": ["(2, 20)"],
    "builtins": ["mamba2", "INCONCLUSIVE"],
    "results": ["False verdicts"],
}
WITHOUT_EXAMPLE = {"architecture", "glossary"}


def test_no_page_is_left_out():
    assert {path.stem for path in (ROOT / "docs").glob("*.md")} == {*SIGNS, *WITHOUT_EXAMPLE}


@pytest.mark.slow
@pytest.mark.parametrize("page", SIGNS)
def test_the_opening_example_runs(page, tmp_path, monkeypatch):
    language, code = BLOCK.search((ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")).groups()
    (folder := tmp_path / "empty").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    command = {"sh": ["bash", "-e", "-c"], "python": [sys.executable, "-c"]}[language]
    done = subprocess.run([*command, code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    printed = " ".join(done.stdout.split())
    assert [sign for sign in SIGNS[page] if sign not in printed and not Path(sign).exists()] == []
    if Path("main.tex").exists() and shutil.which("pdflatex"):
        subprocess.run(["pdflatex", "-halt-on-error", "main.tex"], capture_output=True, check=True)
