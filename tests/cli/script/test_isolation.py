"""No run meets what another wrote, and the user's tree stays as it is."""

import subprocess
import sys

import pytest

from tests.cli.script.support import (
    FEW,
    FIGURES,
    ONE,
    REAL_PROCESSES,
    TWO,
    WITH_SITE,
    both,
    calls,
    commit,
    contents,
    scores,
)

pytestmark = REAL_PROCESSES


RESUME = """\
os.makedirs(rest[0], exist_ok=True)
if not os.path.exists(state := rest[0] + "/state"):
    print(FACTOR, file=open(state, "w"), flush=True)
FACTOR = float(open(state).read())
"""
LARGE = b"1" * 1_100_000  # so that it counts as data


@pytest.mark.parametrize("folder", ["ckpt", "../ckpt", "{out}", "TREE/ckpt"])
def test_an_edit_never_resumes_from_another_s_checkpoint(script, project, monkeypatch, folder):
    commit()
    monkeypatch.setenv("MISCHIEF", RESUME)
    command, before = (
        f"{WITH_SITE} '{folder.replace('TREE', str(project))}'",
        set(project.parent.rglob("*ckpt*")),
    )
    for factor in (0.5, 3.0):
        (project / "model.py").write_text(f"FACTOR = {factor}\n")
        assert scores(script("--idea", command, "--against", "HEAD", *FIGURES, *ONE)) == (2, 1 + factor)
    assert set(project.parent.rglob("*ckpt*")) == before


def test_a_checkpoint_outside_the_tree_is_refused_until_it_is_shared(script, tmp_path, monkeypatch):
    monkeypatch.setenv("MISCHIEF", RESUME)
    arguments = [*both(f"{WITH_SITE} {tmp_path}/ckpt"), *ONE]
    for _ in range(2):  # the second time, it was there before the command began
        assert "--share" in script(*arguments, status=2)
    script(*arguments, "--share", str(tmp_path / "ckpt"))


@pytest.mark.parametrize("overlay", [False, True], indirect=True)
def test_a_shared_folder_is_written_once_for_all(script, project, monkeypatch):
    monkeypatch.setenv("MISCHIEF", "os.path.exists('data/x') or (note('fetched'), open('data/x', 'w'))")
    script(*both(WITH_SITE), *FEW, "--share", "data/")
    assert (len(calls("fetched")), (project / "data/x").exists()) == (1, True)


def test_python_writes_to_no_file_of_the_user_s_however_large(script, project, monkeypatch):
    monkeypatch.setattr("bench.training.external.snapshot.BULKY", 2)
    (project / "logs/old").mkdir(parents=True)
    for name in ("model.pt", "history.bin", "saved.pt", "logs/a", "logs/b", "logs/old/c"):
        (project / name).write_bytes(LARGE)
    # Like the real one, this `save` opens its file where Python does not see it.
    (project / "torch.py").write_text("import os\ndef save(obj, f): os.system(f'echo > {f}')\nimport csv\n")
    writes = [
        "assert all(os.path.getsize(name) == 1_100_000 for name in ('model.pt', 'history.bin', 'logs/a'))",
        "assert not os.path.exists('logs/new')",
        "open('model.pt', 'w'), open('logs/new', 'w'), os.remove('logs/a'), os.rename('logs/b', 'b')",
        "print(file=open('history.bin', 'a'), flush=True)",
        "assert os.path.getsize('history.bin') == 1_100_001",
        "import shutil, torch; shutil.rmtree('logs/old'); torch.save(1, 'saved.pt')",
    ]
    monkeypatch.setenv("MISCHIEF", "\n".join(writes))
    before = contents(project)
    content = script(*both(WITH_SITE), *FEW, "--out", "../a")
    assert (content["idea"]["diverged"], contents(project)) == ([], before)
    monkeypatch.setenv("MISCHIEF", f"open({str(project / 'model.pt')!r}, 'w')")
    assert "model.pt, which is in your tree" in script(*both(WITH_SITE), *ONE, "--no-cache", status=2)
    assert contents(project) == before


def test_without_an_overlay_a_shell_changes_only_its_own_copy_of_the_data(script, project, monkeypatch):
    monkeypatch.setattr("bench.training.external.snapshot.BULKY", 1)
    names = ("model.pt", "logs/a", "logs/b", "linked/c")
    (project / "logs").mkdir()
    (elsewhere := project.parent / "elsewhere").mkdir()
    (project / "linked").symlink_to(elsewhere)
    for name in names:
        (project / name).write_bytes(LARGE)
    shell = "echo > model.pt && echo >> logs/a && rm logs/b && echo > logs/new && echo > linked/c"
    writes = [
        f"assert all(os.path.getsize(name) == 1_100_000 for name in {names})",
        "assert not os.path.exists('logs/new')",
        f"assert not os.system({shell!r})",
    ]
    monkeypatch.setenv("MISCHIEF", "\n".join(writes))
    before = contents(project), contents(elsewhere)
    assert script(*TWO, *FEW, "--out", "../a")["idea"]["diverged"] == []
    assert (contents(project), contents(elsewhere)) == before


def test_data_that_does_not_fit_is_refused_until_it_is_shared(script, project, monkeypatch):
    monkeypatch.setattr("bench.training.external.data_copies._clone", lambda *_: False)
    monkeypatch.setattr("bench.training.external.data_copies.USABLE", 0)
    (project / "data.bin").write_bytes(LARGE)
    message = script(*TWO, *ONE, status=2)
    assert "--share" in message and "data.bin" in message
    script(*TWO, *ONE, "--share", "data.bin")


@pytest.mark.parametrize("overlay", [True], indirect=True)
def test_under_an_overlay_no_language_writes_to_the_tree(script, project, monkeypatch):
    tried = subprocess.run("unshare -Urm true", shell=True, capture_output=True)
    if sys.platform != "linux" or tried.returncode:
        pytest.skip("this system gives a process no mounts of its own")
    (project / "model.pt").write_bytes(LARGE)
    shell = f"test -s model.pt -a ! -e '{project}/new' && : > model.pt && : > '{project}/new'"
    monkeypatch.setenv("MISCHIEF", f"assert not os.system({shell!r})")
    before = contents(project)
    assert script(*TWO, *FEW, "--out", "../a")["idea"]["diverged"] == []
    assert contents(project) == before


def test_the_user_may_edit_while_the_runs_go_on(script, project, monkeypatch):
    edit = f"echo FACTOR = 9 > '{project}/model.py'"
    monkeypatch.setenv("MISCHIEF", f"os.system({edit!r})")
    assert script(*TWO, *FEW)["baseline"]["per_seed"] == [2.0, 2.1]


@pytest.mark.parametrize("name", ["large.bin", "../outside.txt"])
def test_data_that_changes_during_the_runs_stops_them(script, project, monkeypatch, name):
    (project / name).write_bytes(LARGE)
    edit = f"echo >> '{project / name}'"
    monkeypatch.setenv("MISCHIEF", f"open({name!r}).read(); seed and os.system({edit!r})")
    assert f"{name[-9:]} changed while" in script(*both(WITH_SITE), *FEW, status=2)
    script(*both(WITH_SITE), *FEW, "--ignore", name)
