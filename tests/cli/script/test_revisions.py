"""`--against`: the baseline is a revision, and the arms differ in the edit alone."""

import os
import py_compile

import pytest

from tests.cli.script.support import (
    COMMAND,
    FEW,
    FIGURES,
    ONE,
    PYTHON,
    REAL_PROCESSES,
    WITH_SITE,
    calls,
    commit,
    contents,
    git,
    scores,
)
from tests.support import codes

pytestmark = REAL_PROCESSES


AGAINST = ["--against", "HEAD", *FIGURES, *FEW]


def test_against_a_revision_finds_untracked_data_and_touches_nothing(script, project, tmp_path, monkeypatch):
    (project / ".gitignore").write_text("data/\n")
    commit()
    (project / "data").mkdir()
    for name in ("data/ignored.csv", "untracked.csv", "../outside.csv"):
        (project / name).write_text("1")
    monkeypatch.setenv("MISCHIEF", "[open(name) for name in ('data/ignored.csv', 'untracked.csv', rest[0])]")
    (project / "model.py").write_text("FACTOR = 0.7\n")
    git("add", "model.py")
    (project / "model.py").write_text("FACTOR = 0.5\n")
    os.utime(project / "train.py")  # which `git diff` would note in the index
    before, command = contents(project), f"{PYTHON} '{project}/train.py' {{seed}} {{lr}} ../outside.csv"
    content = script("--idea", command, *AGAINST, "--out", str(tmp_path / "a"))
    assert contents(project) == before
    assert scores(content) == (2.0, 1.5)
    assert content["provenance"]["external"]["diff"] == ["model.py (+1 -1)"]
    (project / "model.py").write_text("FACTOR = 0.25\n")
    second = script("--idea", command, *AGAINST, "--out", str(tmp_path / "b"))
    assert ["took turns" in (tmp_path / name / "README.md").read_text() for name in "ab"] == [True, False]
    assert (scores(second), second["timing"]["reused_steps"]) == ((2.0, 1.25), 1)


def test_a_tree_without_changes_is_refused_before_any_run(script, project):
    commit()
    (project / "notes.txt").touch()
    assert "same as HEAD" in script("--idea", WITH_SITE, *AGAINST, status=2)
    assert not calls()


@pytest.mark.parametrize("how", ["autocrlf", "filter", "skip-worktree"])
def test_a_file_that_the_diff_calls_unchanged_has_the_same_bytes_in_both_arms(
    script, project, monkeypatch, how
):
    (table := project / "table.txt").write_bytes(b"a\r\nb\r\n")
    git("init")
    if how == "autocrlf":
        git("config", "core.autocrlf", "true")
    if how == "filter":  # as LFS, which stores something else than the file
        (project / ".gitattributes").write_text("table.txt filter=short\n")
        git("config", "filter.short.clean", "head -c 1")
    commit()
    if how == "skip-worktree":
        git("update-index", "--skip-worktree", "table.txt")
        table.write_bytes(b"local\n")
    (project / "model.py").write_text("FACTOR = 1.0  # a comment\n")
    monkeypatch.setenv("MISCHIEF", "FACTOR = len(open('table.txt', 'rb').read())")
    assert scores(script("--idea", WITH_SITE, *AGAINST, *ONE)) == (7, 7)


def test_data_beside_the_tree_is_found_and_what_the_arms_share_is_named(script, project, monkeypatch):
    (project.parent / "data").mkdir()
    (project.parent / "data/x").write_text("2")
    (project / "linked").symlink_to("../data")
    commit()
    (project / "local.yaml").write_text("3")
    (project / "model.py").write_text("FACTOR = 0.5\n")
    names = "('../data/x', 'linked/x', 'local.yaml')"
    monkeypatch.setenv("MISCHIEF", f"FACTOR *= math.prod(int(open(name).read()) for name in {names})")
    content = script("--idea", WITH_SITE, *AGAINST, *ONE, "--out", "runs/a")
    assert (scores(content), content["provenance"]["external"]["untracked"]) == ((13, 7), ["local.yaml"])
    assert "local.yaml" in (project / "runs/a/README.md").read_text()


def test_the_patch_brings_a_discarded_edit_back(script, project, tmp_path):
    (project / "gone.txt").write_text("old\n")
    (project / "latin.txt").write_bytes(b"caf\xe9\n")
    commit()
    edits = {
        "model.py": b'FACTOR = 0.5\nkey = "weights"\ntoken = FACTOR\n',
        "new.py": b"new = 1\n",
        "latin.txt": b"th\xe9\n",
        "table.bin": bytes(range(256)),
    }
    for name, content in edits.items():
        (project / name).write_bytes(content)
    git("add", "table.bin")
    (project / "gone.txt").unlink()
    script("--idea", WITH_SITE, *AGAINST, *ONE, "--out", str(tmp_path / "a"))
    assert "inconsistent" not in codes(script(str(tmp_path / "a"), command="audit"))
    git("reset", "--hard")
    git("clean", "-f")
    git("apply", str(tmp_path / "a/changes.patch"))
    assert {name: (project / name).read_bytes() for name in edits} == edits
    assert not (project / "gone.txt").exists()


def test_each_arm_s_git_is_its_own(script, project, monkeypatch):
    commit()
    (project / "model.py").write_text("FACTOR = 1.0  # a comment\n")
    git("commit", "-am", "second")
    before = contents(project)
    count = "FACTOR = int(os.popen('git rev-list --count HEAD').read())"
    monkeypatch.setenv("MISCHIEF", f"{count}; assert not os.system('git tag mine')")
    assert scores(script("--idea", WITH_SITE, *AGAINST, "--against=HEAD~", "--out", "../a")) == (2, 3)
    assert contents(project) == before


def test_new_code_is_the_ideas_even_if_nothing_tracked_has_changed(script, project, monkeypatch):
    commit()
    (project / "plugin.py").write_text("FACTOR = 0.5\n")
    monkeypatch.setenv("MISCHIEF", "os.path.exists('plugin.py') and exec(open('plugin.py').read())")
    content = script("--idea", WITH_SITE, *AGAINST)
    assert (scores(content), content["provenance"]["external"]["diff"]) == ((2.0, 1.5), ["plugin.py (new)"])


def test_an_environment_that_git_does_not_ignore_is_shared_and_is_no_copy_of_a_module(
    script, project, monkeypatch
):
    (project / "data").mkdir()
    (project / "data/datasets.py").write_text("FACTOR = 1.0\n")
    commit()
    (project / "data/datasets.py").write_text("FACTOR = 0.5\n")
    (site := project / "env/site-packages").mkdir(parents=True)
    (site / "datasets.py").touch()
    (project / "env/pyvenv.cfg").touch()
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("MISCHIEF", "import datasets; from data.datasets import FACTOR")
    assert scores(script("--idea", WITH_SITE, *AGAINST)) == (2.0, 1.5)


def test_a_shallow_clone_runs_against_a_remote_branch(script, project, tmp_path, monkeypatch):
    commit()
    git("commit", "--allow-empty", "-m", "second")
    git("branch", "old")
    (project / "model.py").write_text("FACTOR = 0.5\n")
    git("commit", "-am", "third")
    git("clone", "--depth=1", "--no-single-branch", project.as_uri(), str(tmp_path / "shallow"))
    monkeypatch.chdir(tmp_path / "shallow")
    assert scores(script("--idea", WITH_SITE, *AGAINST, "--against=origin/old")) == (2.0, 1.5)


FINDER = """\
import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {!r}) if name == "model" else None
sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("install", ["path", "finder", "copy"])
def test_each_arm_imports_its_own_package_or_is_refused(script, project, tmp_path, monkeypatch, install):
    (package := project / "src/model").mkdir(parents=True)
    (project / "model.py").rename(package / "__init__.py")
    commit()
    (package / "__init__.py").write_text("FACTOR = 0.5\n")
    (site := tmp_path / "site").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(site))
    if install == "copy":
        (site / "model.py").write_text("FACTOR = 0.5\n")
        assert "in place of its own src/model/__init__.py" in script("--idea", WITH_SITE, *AGAINST, status=2)
        return
    by_path = f"import sys; sys.path.append({str(package.parent)!r})"
    (site / "sitecustomize.py").write_text(
        FINDER.format(str(package / "__init__.py")) if install == "finder" else by_path
    )
    assert scores(script("--idea", WITH_SITE, *AGAINST)) == (2.0, 1.5)


def test_a_submodule_is_taken_at_its_recorded_commit(script, project, tmp_path, monkeypatch):
    (library := tmp_path / "library").mkdir()
    (project / "model.py").rename(library / "__init__.py")
    with monkeypatch.context() as patch:
        patch.chdir(library)
        commit()
    git("init")
    git("submodule", "add", str(library), "model")
    commit()
    (project / "model/__init__.py").write_text("FACTOR = 0.5\n")
    assert scores(script("--idea", WITH_SITE, *AGAINST)) == (2.0, 1.5)


def test_what_could_mix_the_revisions_is_refused(script, project, monkeypatch):
    assert "no git repository" in script("--idea", WITH_SITE, *AGAINST, status=2)
    commit()
    (project / "model.py").write_text("FACTOR = 0.5\n")
    assert "no revision" in script("--idea", WITH_SITE, *AGAINST, "--against=--all", status=2)
    assert "cannot be checked" in script("--idea", COMMAND, *AGAINST, status=2)
    py_compile.compile(path := str(project / "model.py"))
    by_bytecode = f"import importlib.machinery as m; m.SourceFileLoader('m', {path!r}).get_code('m')"
    for mischief in (f"exec(open({path!r}).read())", by_bytecode):
        monkeypatch.setenv("MISCHIEF", mischief)
        assert "which is the working tree's" in script("--idea", WITH_SITE, *AGAINST, status=2)
