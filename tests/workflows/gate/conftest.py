import json
import random
from pathlib import Path

import pytest

from bench.cli.main import main
from bench.workflows.gate.workspace import draw
from tests.cli.script.conftest import overlay, project  # noqa: F401
from tests.cli.script.support import commit
from tests.workflows.gate.support import PREPARE, TRAIN


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(autouse=True)
def repeatable_seeds(monkeypatch):
    seeded = random.Random(0)
    for name in ("sample", "choice"):
        monkeypatch.setattr(draw, name, getattr(seeded, name))


@pytest.fixture
def program(project):  # noqa: F811
    Path("model.py").unlink()
    for name, text in {"train.py": TRAIN, "prepare.py": PREPARE, "data.csv": "0.5\n"}.items():
        Path(name).write_text(text)
    commit()


@pytest.fixture
def gate(capsys):
    """Runs a command of the gate, and returns its JSON or else its text."""

    def run(*arguments, status=0, as_json=True):
        got, (out, err) = main(["gate", *arguments, *["--json"] * as_json]), capsys.readouterr()
        assert got == status, err + out
        return err if status == 2 else json.loads(out) if as_json else out

    return run
