"""A command among closed streams, a full disk, a user's own bench.py, and Windows's habits."""

import os
import shlex
import subprocess
import sys
import tempfile

import pytest

from bench.cli.batch import supervisor
from bench.cli.batch.worker import BatchJob
from bench.core import text
from bench.core.errors import InputError
from bench.experiment.command import command_of
from bench.report import files
from bench.workflows.scale.request import request_for
from tests.support import ROOT

posix = pytest.mark.skipif(os.name != "posix", reason="a POSIX shell")
full_disk = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no device that is always full")
KIT = f"{shlex.quote(sys.executable)} -m bench"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return tmp_path


def shell(line, **options):
    return subprocess.run(line, shell=True, stderr=subprocess.PIPE, text=True, check=False, **options)


@posix
@pytest.mark.parametrize("words", ["new gated", "guide", "guide --help"])
@pytest.mark.parametrize(
    ("redirect", "cause"), [(">&-", "closed"), pytest.param(">/dev/full", "No space", marks=full_disk)]
)
def test_output_that_cannot_be_written_is_one_message(folder, words, redirect, cause):
    done = shell(f"{KIT} {words} {redirect}")
    (message,) = done.stderr.splitlines()
    assert (done.returncode, "standard output" in message, cause in message) == (2, True, True)
    assert (folder / "gated.py").exists() == words.startswith("new")


@posix
@pytest.mark.parametrize("redirect", ["2>&-", pytest.param("2>/dev/full", marks=full_disk)])
def test_an_error_that_cannot_be_written_keeps_its_status_and_stays_out_of_the_output(redirect):
    done = shell(f"{KIT} nonsense {redirect}", stdout=subprocess.PIPE)
    assert (done.returncode, done.stdout) == (2, "")


@posix
def test_a_reader_that_has_gone_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    done = shell(f"{KIT} guide", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


@posix
def test_new_leaves_no_file_that_it_could_not_fill(folder):
    done = shell(f"ulimit -f 0; {KIT} new gated")
    assert (done.returncode, len(done.stderr.splitlines()), list(folder.iterdir())) == (2, 1, [])


def test_a_worker_runs_the_kit_and_not_a_user_s_bench_py(folder, monkeypatch):
    for name in ("bench", "signal"):
        (folder / f"{name}.py").write_text("raise SystemExit(7)")
    monkeypatch.setattr(
        sys, "path", [*(each for each in sys.path if each not in ("", str(ROOT))), str(folder)]
    )
    monkeypatch.delenv("PYTHONPATH")
    config = {"idea": {"name": "absent.py"}, "track": {"name": "dynamics"}}
    with supervisor.Supervisor() as running:
        assert "absent.py" in running.run(BatchJob(config=config, folder=folder / "out")).message


def test_a_study_knows_its_command_in_both_spellings():
    config = {"idea": {"name": "mlp"}, "track": {"name": "dynamics"}, "seeds": [3, 5]}
    request = request_for(config, "n_train", [64], cost_only=True)
    program, rest = request.command.split(" ", 1)
    assert (program, rest.split()[0]) == ("pairedbench", "scale")
    assert request.is_spelled_by(request.command) and request.is_spelled_by(f"python -m bench {rest}")
    assert not request.is_spelled_by(f"python -m bench {rest} seeds=9")


@pytest.mark.parametrize(
    ("word", "for_cmd"),
    [
        (r"+idea=C:\ideas\mine.py", r"+idea=C:\ideas\mine.py"),
        ("seeds=[3,5]", '"seeds=[3,5]"'),
        ("R&D's.py", '"R&D\'s.py"'),
        ('track.target="a & b"', '"track.target=""a & b"""'),
        ("C:\\my runs\\", '"C:\\my runs\\\\"'),
        ("", '""'),
    ],
)
def test_a_command_is_quoted_for_its_platform(monkeypatch, word, for_cmd):
    with monkeypatch.context() as patch:
        patch.setattr(text.sys, "platform", "win32")
        on_windows = command_of([word])
        patch.setattr(text.sys, "platform", "linux")
        on_linux = command_of([word])
    assert (on_windows, shlex.split(on_linux)) == (f"pairedbench {for_cmd}", ["pairedbench", word])


def test_the_memory_guard_sees_through_a_launcher_that_only_starts_python(monkeypatch):
    real = "import sys; held = b'x' * 80_000_000; sys.stdin.read()"
    stub = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {real!r}])"
    monkeypatch.setattr(supervisor, "_START", stub)
    worker = supervisor._Worker(os.environ)
    assert worker.watch(30, 70e6, {}) == "memory"
    assert worker.process.memory_info().rss < 70e6
    worker.stop(0)


def test_an_unwritable_folder_is_tried_once(folder, monkeypatch):
    attempts = []

    def refuse(path, *_):
        attempts.append(path)
        raise PermissionError(13, "Access is denied")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="Access is denied"):
        patch.setattr(os, "open", refuse)
        patch.setattr(tempfile, "TemporaryFile", None)  # on Windows it would retry
        files.require_writable(folder / "out")
    assert len(attempts) == 1
