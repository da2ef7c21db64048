"""However an idea's process ends, there is a record that names the cause."""

import os
import shutil
import subprocess
import sys
import time

import psutil
import pytest

from bench.cli.batch import supervisor
from bench.cli.batch.worker import FORKS, BatchJob
from bench.report.failure import Failure, read_failure
from tests.support import a_win

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="signals")]


def supervised(job):
    with supervisor.Supervisor() as running:
        return running.run(job)


def job_of(folder, source, **options):
    (folder / "idea.py").write_text(source)
    config = {"idea": {"name": "idea.py"}, "track": {"name": "toy.py"}, "model": {"name": "toy.py"}}
    return BatchJob(config=config, folder=folder / "out", **options)


@pytest.mark.parametrize(
    ("source", "reason", "said"),
    [
        ("import ctypes; ctypes.string_at(0)", "crash", ["SIGSEGV", 'idea.py", line 1']),
        ("import os; os._exit(0)", "crash", ["status 0"]),
        ("import sys; sys.exit(0)", "error", ["SystemExit"]),
        ("import os; os.kill(os.getpid(), 9)", "memory", ["SIGKILL"]),
        ("bytearray(2**60)", "memory", ["MemoryError"]),
    ],
)
def test_an_ending_is_named(folder, source, reason, said):
    failure = supervised(job_of(folder, source))
    assert (failure.idea, failure.track, failure.reason) == ("idea", "toy", reason)
    assert all(words in failure.message + failure.details for words in said)
    assert read_failure(folder / "out/failure.json") == failure


def test_a_loop_that_swallows_interrupts_is_ended_all_the_same(folder, monkeypatch):
    monkeypatch.setattr(supervisor, "GRACE_SECONDS", 0.5)
    source = "import time\nwhile True:\n    try: time.sleep(1)\n    except BaseException: pass"
    assert supervised(job_of(folder, source, timeout=5)).reason == "timeout"
    assert not [child for child in psutil.Process().children() if "bench.cli.batch" in str(child.cmdline())]


def test_a_process_that_outgrows_the_memory_is_stopped(folder, monkeypatch):
    monkeypatch.setattr(supervisor, "limit_of_host", lambda: 0.6e9)
    monkeypatch.setattr(supervisor, "OWN_BYTES", 0)
    source = "import time; held = b'x' * 700_000_000; time.sleep(600)"
    failure = supervised(job_of(folder, source))
    assert (failure.reason, "600 MB" in failure.message) == ("memory", True)


def test_a_worker_does_not_outlive_a_killed_batch(folder):
    (folder / "idea.py").write_text(
        "import os, time\nopen(f'{os.getpid()}.pid', 'w').close()\ntime.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-m", "bench", "idea=idea.py", "timeout=600"]) as batch:
        while not (marks := list(folder.glob("*.pid"))):
            assert batch.poll() is None
            time.sleep(0.1)
        worker = psutil.Process(int(marks[0].stem))
        batch.kill()
    for _ in range(600):
        if not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.1)
    pytest.fail("The worker lives on.")


def test_a_record_never_replaces_a_report_or_a_user_s_file(folder):
    job = job_of(folder, "")
    failure, path = Failure.of(job.config, "error", "x"), folder / "out/failure.json"
    failure.try_to_save(job.folder)
    assert path.exists()
    a_win().save(folder / "out")
    assert not path.exists()
    failure.try_to_save(job.folder)
    assert not path.exists()
    shutil.rmtree(folder / "out")
    path.parent.mkdir()
    path.write_text("mine")
    failure.try_to_save(job.folder)
    a_win().save(folder / "out")
    assert path.read_text() == "mine"


@pytest.mark.skipif(not FORKS, reason="a worker stays warm only where it can fork")
def test_one_warm_worker_outlives_a_crash_and_shows_no_idea_what_another_patched(folder):
    tell = "import os, optax; raise SystemExit(f'{os.getppid()} {hasattr(optax, \"patched\")}')"
    with supervisor.Supervisor() as running:
        before = running.run(job_of(folder, tell)).message
        crash = "import ctypes, optax; optax.patched = True; ctypes.string_at(0)"
        assert running.run(job_of(folder, crash)).reason == "crash"
        assert running.run(job_of(folder, tell)).message == before
        assert before.endswith("False")
        assert running.run(job_of(folder, "import time; time.sleep(600)", timeout=1)).reason == "timeout"
        assert running.run(job_of(folder, tell)).message.endswith("False")
