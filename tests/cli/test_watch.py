"""`bench watch`, as a real process whose files are edited while it runs."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from bench.cli.main import main
from tests.support import ROOT

IDEA = """\
from pathlib import Path
import bench
from activation import act
from tests.support import layer

def model(width=8):
    linear = layer(width, squash=False)
    return bench.Model(linear.init, lambda params, x: act(linear.apply(params, x)))

idea = bench.Idea(model)
Path("loads.txt").write_text(Path("loads.txt").read_text() + "+")
"""
SETTINGS = ["+idea=mine.py", "track=toy.py", "model=toy.py", "protocol=fast", "match=none"]
WAITING = "Watching for a save"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("loads.txt").write_text("+")
    Path("mine.py").write_text(IDEA)
    Path("activation.py").write_text("act = lambda x: +x\n")
    Path("toy.py").write_text("from tests.support import TOY as track, LINEAR as idea\n")


@pytest.fixture
def watch():
    """The process, and a function that returns what it prints up to some words."""
    variables = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1", "COLUMNS": "200"}
    command = [sys.executable, "-m", "bench", "watch", *SETTINGS, "out=looks"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with psutil.Popen(command, env=variables, **pipes) as process:
        lines = queue.Queue()
        threading.Thread(target=lambda: list(map(lines.put, process.stdout)), daemon=True).start()

        def until(words):
            text = ""
            while words not in text:
                text += lines.get(timeout=300)
            return text

        yield process, until
        if process.poll() is None:
            process.kill()


def scores_in(number):
    return json.loads(Path(f"looks/{number:03}/bench_report.json").read_text())["idea"]["per_seed"]


@pytest.mark.slow
def test_each_save_gets_its_own_verdict_whatever_the_last_one_did(watch, capsys):
    process, until = watch
    first = until(WAITING)
    assert Path("loads.txt").read_text() == "+++"  # by the experiment and by the check, and no restart
    assert "inconclusive" in first and "exploration" in first and "gate" in first and "before" not in first

    Path("activation.py").write_text("import absent\n")
    assert "activation.py:1" in until(WAITING)

    # The missing module arrives, and never finishes loading. The next save must not wait for it.
    Path("absent.py").write_text("print('spinning', flush=True)\nwhile True: pass\n")
    until("spinning")
    Path("power.txt").write_text("2")
    Path("activation.py").write_text("power = int(open('power.txt').read())\nact = lambda x: x ** power\n")
    second = until(WAITING)
    rows = {
        line.split()[0]: line for line in second.splitlines() if line.split()[:1] in (["now"], ["before"])
    }
    assert "helps" in rows["now"] and "inconclusive" in rows["before"] and "Error" not in second
    assert main([*SETTINGS, "--json", "cache=false", "out=fresh"]) == 0
    assert json.loads(capsys.readouterr().out)["idea"]["per_seed"] == scores_in(3) != scores_in(1)

    Path("power.txt").write_text("0")  # a constant, which the check refuses
    assert "fails its check" in until(WAITING)

    family = process.children(recursive=True)
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 143
    assert family and not psutil.wait_procs(family, timeout=30)[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["+idea=absent.py"], "absent.py"),
        (["+idea=mine.py", "suite=physics"], "suite"),
        (["+idea=mine.py", "-m"], "-m"),
        (["+idea=mine.py", "sedes=4"], "seeds"),
        (["+idea=mine.py", "out=toy.py"], "toy.py"),
    ],
)
def test_a_command_that_no_save_could_mend_is_refused(arguments, cause, capsys):
    assert main(["watch", *arguments]) == 2
    assert cause in capsys.readouterr().err
