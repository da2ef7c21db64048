"""The ledger under kills, rivals and damage, and what `log` shows of it."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.script.support import REAL_PROCESSES, calls, git, until
from tests.workflows.gate.support import INIT, KEEP_RUNS, edit

pytestmark = [*REAL_PROCESSES, pytest.mark.usefixtures("program")]
FOLDER = Path(".git/pairedbench-gate")


def started(*arguments):
    return subprocess.Popen(
        [sys.executable, "-m", "bench", "gate", *arguments, "--json"], stdout=subprocess.PIPE
    )


def ledger():
    return json.loads((FOLDER / "ledger.json").read_text())


def test_killed_at_ten_moments_a_try_goes_on_and_spends_its_budget_once(gate):
    gate(*INIT)
    edit(gain=0.1)
    drawn = []
    for runs in (0, 1, 3, 4, 5, 8, 11, 14, 19, 24):
        process = started("try")
        until(lambda runs=runs: len({tuple(each) for each in calls()}) >= 4 + runs)
        process.send_signal(signal.SIGKILL)
        process.communicate()
        drawn += [each["test"]["seeds"] for each in ledger()["tries"] if each["test"]]
    answer = gate("try")
    (attempt,) = ledger()["tries"]
    assert (answer["decision"], attempt["runs"], attempt["bar"]) == ("keep", KEEP_RUNS, pytest.approx(420))
    assert drawn and all(seeds == attempt["test"]["seeds"] for seeds in drawn)
    assert len({tuple(each) for each in calls()}) == 4 + KEEP_RUNS


def test_an_abandoned_test_has_spent_its_share(gate, monkeypatch):
    gate(*INIT)
    edit(gain=0.1)
    monkeypatch.setenv("MISCHIEF", "GAIN or time.sleep(600)")  # the incumbent, which runs only in the test
    process = started("try")
    until(lambda: any(gain == 0 for gain, *_ in calls()[4:]))
    process.kill()
    process.communicate()
    monkeypatch.delenv("MISCHIEF")
    edit(gain=0.2)
    gate("try")
    tries = [(each["decision"], round(each["bar"])) for each in gate("log")["tries"]]
    assert tries == [("unfinished", 420), ("keep", 21 * 22)]


def test_two_tries_at_once_take_turns(gate):
    gate(*INIT)
    edit(gain=0.1)
    shutil.copytree(Path.cwd(), "../rival")
    processes = [started("try")]
    folder = str(FOLDER.resolve())
    until(lambda: len(calls()) > 4)
    os.chdir("../rival")
    edit(gain=0.2)
    processes.append(started("try", "--ledger", folder))
    answers = [json.loads(process.communicate()[0]) for process in processes]
    assert [answer["change"] for answer in answers] == pytest.approx([-0.1, -0.1], abs=1e-3)
    assert [each["bar"] for each in gate("log", "--ledger", folder)["tries"]] == pytest.approx([420, 231])


def test_a_search_that_began_outside_git_outlives_git_init_and_clean(gate):
    shutil.rmtree(".git")
    gate(*INIT)
    edit(gain=-0.1)
    gate("try", status=3)
    git("init")
    git("add", ".")
    git("clean", "-ffdx")
    assert gate("try", status=3)["stored"]


def rewritten(change):
    def damage(path):
        content = json.loads(path.read_text())
        change(content)
        path.write_text(json.dumps(content))

    return damage


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (Path.unlink, "ledger.json"),
        (lambda path: path.write_text(""), "ledger.json"),
        (lambda path: path.write_text(path.read_text()[:-50]), "not valid JSON"),
        (rewritten(lambda content: content["tries"].clear()), "checksum"),
        (rewritten(lambda content: content.update(gate_version=2)), "later pairedbench"),
        (lambda path: [each.write_text("pass") for each in path.with_name("objects").iterdir()], "train.py"),
    ],
)
def test_a_damaged_ledger_is_refused_and_never_started_afresh(gate, damage, cause):
    gate(*INIT)
    edit(gain=-0.1)
    gate("try", status=3)
    damage(FOLDER / "ledger.json")
    edit(gain=0.1)
    assert cause in gate("try", status=2)
    assert "exists already" in gate(*INIT, status=2)
    assert len(calls()) == 5


def test_the_log_brings_a_discarded_edit_back_and_keeps_notes_as_text(gate, tmp_path):
    gate(*INIT)
    edit(gain=-0.1)
    Path("new.py").write_text("# <script>alert(1)</script> \x1b[2J, and no end of line")
    wanted = {name: Path(name).read_text() for name in ("train.py", "new.py")}
    gate("try", "-m", "<b>wider</b> \x1b[2J", status=3)
    git("reset", "--hard")
    git("clean", "-fdx")
    subprocess.run(["git", "apply"], input=gate("log", "1", "--patch", as_json=False), text=True, check=True)
    assert {name: Path(name).read_text() for name in wanted} == wanted
    shown = gate("log", "1", "--out", str(page := tmp_path / "log.html"), as_json=False)
    assert "\n+GAIN = -0.1\n" in shown and "\x1b" not in shown
    assert "&lt;b&gt;wider" in page.read_text() and "<script>alert" not in page.read_text()
    gate("log", "--out", str(page))
    page.write_text("<p>my own")
    assert "not a gate's page" in gate("log", "--out", str(page), status=2)
    assert "no try 2" in gate("log", "2", status=2)
