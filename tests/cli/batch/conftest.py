import sys

import pytest

from tests.support import ROOT


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder with a toy track and baseline, and a folder of one sound idea."""
    (tmp_path / "toy.py").write_text("from tests.support import TOY as track, LINEAR as idea")
    (tmp_path / "ideas").mkdir()
    (tmp_path / "ideas/good.py").write_text("from tests.support import CURVED as idea\nprint('loading')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path
