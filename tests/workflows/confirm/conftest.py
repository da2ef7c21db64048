import shutil
import sys

import pytest

import bench

TOY = "from tests.support import TOY as track, LINEAR as idea\n"
IDEA = """\
import pathlib, bench
from tests.support import layer
pathlib.Path("ran-{name}").touch()
print("loading")
idea = bench.Idea(layer, name="{name}", fixed={fixed})
"""
IDEAS = {"good": {}, "fair": {"gain": 0.5}, "same": {"squash": False}}
PROTOCOL = {"name": "short", "trials": 6, "tuning_seeds": 2, "finalists": 2}


@pytest.fixture(scope="session")
def screened(tmp_path_factory):
    folder = tmp_path_factory.mktemp("screened")
    (folder / "ideas").mkdir()
    (folder / "toy.py").write_text(TOY)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(sys, "path", list(sys.path))
        for name, fixed in IDEAS.items():
            (folder / f"ideas/{name}.py").write_text(IDEA.format(name=name, fixed=fixed))
            options = {"baseline": "toy.py", "protocol": PROTOCOL, "sweep": {"lr": [0.004, 0.1, 2.5]}}
            bench.run(f"ideas/{name}.py", "toy.py", **options).save(f"screen/{name}/toy")
            (folder / f"ran-{name}").unlink()
    return folder


@pytest.fixture
def folder(screened, tmp_path, monkeypatch):
    """The working folder: a copy of a finished screen. An idea's file leaves `ran-NAME` when it runs."""
    shutil.copytree(screened, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path
