import os
import shutil

import pytest

from bench.training.external.inside.paths import link
from bench.training.external.scratch import scratch_folder
from bench.training.external.snapshot import snapshot_of
from bench.training.external.working_copy import WorkingCopy

pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses symbolic links")


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.setattr(WorkingCopy, "_coverable", lambda self: [])
    (tree := tmp_path / "tree").mkdir()
    for name in ("a.py", "b.txt", "conf/c.yaml", "runs/old/bench_report.json", "venv/pyvenv.cfg"):
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(name)
    (tree / "alias").symlink_to(tree / "conf")
    with (tree / "data.bin").open("wb") as file:
        file.truncate(10**8)
    return WorkingCopy(snapshot_of(tree, tmp_path / "objects", (), (), ()), tmp_path / "place", ())


def listing(folder):
    def what(path):
        return (
            path.readlink()
            if path.is_symlink()
            else path.is_file() and (path.read_bytes(), path.stat().st_mode)
        )

    return {path.relative_to(folder).as_posix(): what(path) for path in folder.rglob("*")}


def test_data_and_environments_are_linked_and_reports_left_out(copy):
    found = listing(copy.root)
    assert sorted(found) == [
        "a.py",
        "alias",
        "b.txt",
        "conf",
        "conf/c.yaml",
        "data.bin",
        "runs",
        "runs/old",
        "venv",
    ]
    assert [found[name] for name in ("data.bin", "venv")] == [
        copy.snapshot.root / "data.bin",
        copy.snapshot.root / "venv",
    ]
    assert (copy.root / "alias").resolve() == copy.root / "conf"


def test_whatever_a_run_does_is_undone(copy):
    before, tree = listing(copy.root), copy.snapshot.root
    was = (copy.root / "b.txt").stat()
    (copy.root / "b.txt").write_text("other")
    os.utime(copy.root / "b.txt", ns=(was.st_atime_ns, was.st_mtime_ns + 1))
    (copy.root / "a.py").unlink()
    (copy.root / "a.py").mkdir()
    shutil.rmtree(copy.root / "conf")
    (copy.root / "conf").symlink_to(tree / "conf")
    (copy.root / "data.bin").unlink()
    (copy.root / "new/deep").mkdir(parents=True)
    (copy.root / "new").chmod(0)
    (copy.out / "left").touch()
    copy.restore()
    assert (listing(copy.root), listing(copy.out)) == (before, {})
    assert (tree / "conf/c.yaml").read_text() == "conf/c.yaml"


def test_what_was_read_is_measured_or_else_everything_counts(copy):
    (copy.root / "alias/c.yaml").read_text()
    assert {"alias", "conf/c.yaml"} <= copy.names_read()
    if all(copy._sees):
        assert copy.names_read() == {"alias", "conf/c.yaml"}
        copy.restore()
        assert copy.names_read() == set()
    copy._sees = (False, False)
    assert copy.names_read() == {"a.py", "alias", "b.txt", "conf/c.yaml", "data.bin"}


def test_copied_data_is_copied_again_only_after_a_change(copy, tmp_path):
    (source := copy.snapshot.root / "data.bin").write_bytes(b"data")
    own = WorkingCopy(copy.snapshot, tmp_path / "own", (), copies_data=True)
    file = own.root / "data.bin"
    assert file.read_bytes() == b"data"
    assert "data.bin" in own.names_read()
    source.write_bytes(b"later")  # which shows whether it is copied again
    own.restore()
    assert ("data.bin" in own.names_read()) != own._sees[False]
    assert file.read_bytes() == b"data"
    file.write_bytes(b"lost")
    own.restore()
    assert file.read_bytes() == source.read_bytes() == b"later"


def test_links_within_copied_data_lead_out_only_to_what_is_shared(copy, tmp_path):
    tree, outside, shared = copy.snapshot.root, tmp_path / "outside", tmp_path / "outside/kept.pt"
    outside.mkdir()
    (tree / "data.bin").unlink()
    (tmp_path / "far").write_text("far")
    (tree / "linked").symlink_to(outside)
    for name, target in {"cycle": outside, "far": tmp_path / "far", "back": tree / "b.txt"}.items():
        (outside / name).symlink_to(target)
    snapshot = snapshot_of(tree, tmp_path / "objects", (), (), ())
    own = WorkingCopy(snapshot, tmp_path / "own", [shared], copies_data=True)
    for name in ("cycle/far", "back", "kept.pt"):
        (own.root / "linked" / name).write_text("run")
    assert [each.read_text() for each in (tmp_path / "far", tree / "b.txt", shared)] == [
        "far",
        "b.txt",
        "run",
    ]


def test_a_scratch_folder_that_is_in_use_is_not_swept(tmp_path):
    with scratch_folder(tmp_path) as first:
        (orphan := first.with_name(f"{first.name}0")).mkdir()
        with scratch_folder(tmp_path):
            assert (first.exists(), orphan.exists()) == (True, False)
    assert not list(tmp_path.iterdir())


def test_without_the_privilege_of_windows_a_file_gets_a_hard_link(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise type("WindowsError", (OSError,), {"winerror": 1314})

    monkeypatch.setattr(os, "symlink", refuse)
    (tmp_path / "a").touch()
    link("a", str(tmp_path / "b"))
    assert (tmp_path / "b").samefile(tmp_path / "a")
