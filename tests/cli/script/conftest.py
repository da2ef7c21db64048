import json
import tempfile

import pytest

from bench.cli.main import main
from bench.training.external.working_copy import WorkingCopy
from tests.cli.script.support import TRAIN
from tests.support import ROOT


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "my project").mkdir()
    (folder / "train.py").write_text(TRAIN)
    (folder / "model.py").write_text("FACTOR = 1.0\n")
    (tmp_path / "temporary").mkdir()
    (tmp_path / "calls").touch()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return folder


@pytest.fixture(autouse=True)
def overlay(request, monkeypatch):
    """Most tests do without it, as macOS must, which also saves a process for each run."""
    if not getattr(request, "param", False):
        monkeypatch.setattr(WorkingCopy, "_coverable", lambda self: [])


@pytest.fixture
def script(capsys):
    def run(*arguments, status=0, command="script"):
        got, (out, err) = main([command, *arguments, "--json"]), capsys.readouterr()
        assert got == status, err
        return err + out if status == 2 else json.loads(out)

    return run
