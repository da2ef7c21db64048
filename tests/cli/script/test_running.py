"""`pairedbench script` on real processes: their reports, failures and interruptions."""

import json
import os
import shlex
import signal
import subprocess
import sys
from importlib.util import find_spec

import psutil
import pytest

from tests.cli.script.support import (
    COMMAND,
    FEW,
    FIGURES,
    ONE,
    REAL_PROCESSES,
    SIX,
    TWO,
    WITH_SITE,
    both,
    calls,
    commit,
    contents,
    scores,
    started,
    until,
)
from tests.formats.support import SCHEMA, closed, faults
from tests.support import codes

pytestmark = REAL_PROCESSES


def test_the_ideas_of_two_reports_are_compared_if_they_share_a_baseline(script):
    def saved(out, baseline, idea):
        return script("--baseline", baseline, "--idea", idea, *FIGURES, *SIX, "--out", out)["idea"][
            "per_seed"
        ]

    idle, better = saved("a", COMMAND, f"{COMMAND} idle"), saved("b", COMMAND, f"{COMMAND} better")
    saved("c", f"{COMMAND} idle", f"{COMMAND} better")
    before, compared = len(calls()), script("a", "b", command="compare")
    assert (compared["baseline"]["per_seed"], compared["idea"]["per_seed"]) == (idle, better)
    assert (compared["practical_verdict"], compared["comparison"]["p_value"]) == ("helps", 2 / 2**6)
    assert "cannot be paired" in script("a", "c", command="compare", status=2)
    assert len(calls()) == before


def test_the_report_is_taken_by_every_other_command(script, project):
    content = script(
        *TWO, *SIX, "--trials", "3", "--lr", "1e-3:1e-2", "--jobs", "2", "--out", "runs/screen/better"
    )
    assert (content["practical_verdict"], content["system_verdict"]) == ("helps", "partial")
    assert faults(content, closed(SCHEMA)) == []
    before = len(calls())
    again = script(*shlex.split(content["provenance"]["command"])[2:])
    assert (again["provenance"]["experiment"], again["timing"]["steps"]) == (
        content["provenance"]["experiment"],
        2,
    )
    runs, before = before, len(calls())
    assert "inconsistent" not in codes(script("runs/screen/better", command="audit"))
    assert "better" in json.dumps(script("runs/screen", command="board"))
    assert f"{COMMAND} better" in script("runs/screen/better", command="rerun", status=2)
    assert "--run-commands" in script("runs/screen", command="confirm", status=2)
    assert len(calls()) == before
    assert script("runs/screen/better", "--run-commands", command="rerun")["match"] == "exact"
    assert len(calls()) == before + runs
    confirmed = script("runs/screen", "--run-commands", "--seeds", "6", command="confirm")
    assert confirmed["candidates"][0]["outcome"] == "confirmed"
    assert int(calls()[-1][2][0]) in confirmed["seeds"]
    (project / "model.py").write_text("FACTOR = 2.0\n")
    stale = script("runs/screen", "--run-commands", "--seeds", "7", command="confirm", status=1)
    assert "Changed since the screen" in stale["candidates"][0]["error"]


def test_it_starts_and_ends_without_jax():
    check = (
        "import sys; from bench.cli.main import main; sys.exit(main(sys.argv[1:]) or 'jax' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", check, "script", *TWO, *FEW], check=True, capture_output=True)


def test_no_shell_reads_a_command_or_a_value(script, project):
    idea = f"{COMMAND} {{word}} {{{{x}}}} '$HOME' ; touch made"
    script("--baseline", COMMAND, "--idea", idea, "--grid", "word=a b;$(c) {d}", *FIGURES, *FEW)
    assert ["a b;$(c) {d}", "{x}", "$HOME", ";", "touch", "made"] in [call[2][2:] for call in calls()]
    assert not (project / "made").exists()


@pytest.mark.parametrize(
    ("mischief", "words"),
    [
        ("sys.exit('no such data')", "no such data"),
        ("print('loss: 1, top=2'); sys.exit()", "It gave: loss, top"),
    ],
)
def test_a_first_failure_stops_everything_and_is_not_stored(script, project, monkeypatch, mischief, words):
    monkeypatch.setenv("MISCHIEF", mischief)
    said = script(*TWO, *SIX, "--jobs", "4", "--out", "runs/a", status=2)
    failure = json.loads(said[said.index("{\n") :])
    assert (words in failure["message"], failure["reason"]) == (True, "crash")
    assert json.loads((project / "runs/a/failure.json").read_text()) == failure
    assert len(calls()) <= 2
    monkeypatch.delenv("MISCHIEF")
    assert script(*TWO, *FEW, "--out", "runs/a")["idea"]["diverged"] == []


def test_a_later_crash_or_time_out_diverges_until_it_is_retried(script, project, monkeypatch):
    monkeypatch.setenv("MISCHIEF", "if rest and seed: sys.exit('bad luck') if seed == 1 else time.sleep(99)")
    arguments = [*TWO, "--seeds", "3", "--lr", "0.003", "--timeout", "2"]
    idea = script(*arguments, "--out", "runs/a")["idea"]
    assert (idea["diverged"], idea["runs"]["crashed"], idea["runs"]["timed_out"]) == ([1, 2], 1, 1)
    assert "bad luck" in (project / "runs/a/bench_run.log").read_text()
    monkeypatch.delenv("MISCHIEF")
    assert script(*arguments)["idea"]["diverged"] == [1, 2]
    assert script(*arguments, "--retry")["idea"]["diverged"] == []


def test_jobs_at_one_time_have_different_gpus(script, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    # The two first runs wait for each other, so they must overlap.
    monkeypatch.setenv(
        "MISCHIEF", "while open(os.environ['CALLS']).read().count('began') < 2: time.sleep(0.01)"
    )
    script(*TWO, *FEW, "--jobs", "2", "--timeout", "60")
    assert {call[1] for call in calls()[:2]} == {"3", "5"}


# Importing it would close every logging handler, and with absl's the stream that pytest captures.
@pytest.mark.skipif(not find_spec("submitit"), reason="needs the `cluster` extra")
def test_a_launcher_gives_the_same_scores_and_keeps_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("MISCHIEF", "assert rest[1] == 'sk-' + 'planted'")
    one = [*both(f"{COMMAND} --api-key sk-planted"), *ONE]
    assert started(*one, "hydra/launcher=submitit_local").wait(120) == 0
    (report,) = tmp_path.rglob("bench_report.json")
    assert scores(json.loads(report.read_text())) == (2.0, 1.8)
    assert [path.name for path, (_, text) in contents(tmp_path).items() if b"sk-planted" in text] == ["calls"]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("number", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_no_child_outlives_the_command(monkeypatch, number):
    monkeypatch.setenv("MISCHIEF", "os.fork() or (os.setsid(), note('forked')); time.sleep(99)")
    process = started(*TWO, *FEW, "--jobs", "2")
    until(lambda: len(calls("forked")) == 2)
    process.send_signal(number)
    assert process.wait(60) == (130 if number == signal.SIGINT else -number)
    until(lambda: all(is_gone(call[0]) for call in calls() + calls("forked")))


def test_killed_at_ten_moments_it_gives_the_same_report_and_leaves_no_copy(script, monkeypatch, tmp_path):
    def results(content):
        arms = [content[role] | {"runs": None} for role in ("baseline", "idea")]
        return arms, content["comparison"], content["provenance"]

    whole = script(*TWO, *SIX, "--no-cache")
    # The first run that no earlier command reached hangs, so that the kill finds it unfinished.
    lines = "[line for line in open(os.environ['CALLS']) if 'hung' in line]"
    hang = f"any(repr(sys.argv[1:]) in line for line in {lines}) or (note('hung'), time.sleep(99))"
    with monkeypatch.context() as patch:
        patch.setenv("MISCHIEF", hang)
        for moment in range(1, 11):
            process = started(*TWO, *SIX)
            until(lambda moment=moment: len(calls("hung")) == moment)
            if moment == 10:  # as when the power fails, so that the watchdog cannot clean up
                for child in psutil.Process(process.pid).children():
                    child.suspend()
                    if "watchdog.py" in " ".join(child.cmdline()):
                        child.kill()
            process.send_signal((signal.SIGTERM, signal.SIGKILL, signal.SIGINT)[moment % 3])
            process.wait(60)
    os.kill(calls("hung")[-1][0], signal.SIGKILL)
    assert list((tmp_path / "temporary").iterdir())
    last = script(*TWO, *SIX)
    assert results(last) == results(whole)
    assert last["timing"]["steps"] == 12 - 9 + 2  # those that never finished, and a repeat for each arm
    assert not list((tmp_path / "temporary").iterdir())


def test_an_idea_that_is_clearly_behind_is_dropped_early(script, project, monkeypatch):
    monkeypatch.setenv("MISCHIEF", "FACTOR = 9 if rest else 1")
    failure = script(*TWO, "--lr", "0.003", "--drop", "--out", "runs/a")
    assert (failure["reason"], sum("better" in call[2] for call in calls())) == ("dropped", 2)
    assert "val_loss" in failure["message"]
    assert "dropped" in json.dumps(script("runs", command="board"))
    monkeypatch.delenv("MISCHIEF")
    assert script(*TWO, "--lr", "0.003", "--drop")["practical_verdict"] == "helps"


def test_a_range_is_searched_and_survives_a_rerun(script, monkeypatch):
    monkeypatch.setenv("MISCHIEF", "FACTOR = 1 + abs(math.log10(float(rest[0]) / 0.03))")
    content = script(
        *both(f"{COMMAND} {{wd}}"), *ONE, "--grid", "wd=1e-4:1e-1", "--trials", "4", "--out", "a"
    )
    tried = sorted({float(call[2][2]) for call in calls()})
    assert len(tried) == 4 and 1e-4 <= tried[0] < 1e-3 and 1e-2 < tried[-1] <= 1e-1
    assert content["idea"]["best_cfg"]["wd"] == tried[-1]
    assert faults(content, closed(SCHEMA)) == []
    assert "wd=0.0001:0.1" in content["provenance"]["command"]
    assert script("a", "--run-commands", command="rerun")["match"] == "exact"


def test_a_preview_runs_once_and_counts_the_rest(script, monkeypatch):
    shown = script("--idea", COMMAND, "--preview")
    assert (len(calls()), shown["runs"], shown["total_s"]) == (1, 98, 98 * shown["run_s"])
    assert list(shown["figures"]) == ["val_loss", "test_loss"]
    assert shown["figures"]["test_loss"]["line"].startswith("val_loss: 1.0")
    assert "no metric named 'val_los'" in script(
        "--idea", COMMAND, "--preview", "--score", "val_los", "--lower-is-better", status=2
    )


def test_no_secret_is_stored_or_shown_and_a_rerun_takes_it_from_the_environment(
    script, project, tmp_path, monkeypatch
):
    commit()
    (project / "model.py").write_text('FACTOR = 0.5\nWANDB_API_KEY = "planted-in-code"\n')
    monkeypatch.setenv("CLOUD_SECRET", "planted-around")
    given = "[os.environ['HF_TOKEN'], rest, os.environ['CLOUD_SECRET']]"
    monkeypatch.setenv("MISCHIEF", f"print({given}); FACTOR *= len(rest[1]); assert seed != 1")
    command = f"env HF_TOKEN=planted-env {WITH_SITE} --api-key planted-flag https://me:planted-url@host/x"
    arguments = ["--idea", f"{command} --hub-token=planted-idea", "--baseline", command, "--against", "HEAD"]
    shown = [script(*arguments, *FIGURES, *FEW, "--out", "../a"), script(*arguments, "--preview")]
    shown += [script("../a", command=name) for name in ("audit", "board")]
    shown.append(script(*arguments, *FIGURES, "--seeds", "1,2", "--no-cache", status=2))
    assert "{env:CLOUD_SECRET}" in (tmp_path / "a/bench_run.log").read_text()
    assert "planted" not in json.dumps(shown)
    assert {path.name for path, (_, text) in contents(tmp_path).items() if b"planted" in text} == {
        "calls",
        "model.py",
    }
    assert "API_KEY" in script("../a", "--run-commands", command="rerun", status=2)
    for name in ("HF_TOKEN", "API_KEY", "URL_CREDENTIALS", "HUB_TOKEN"):
        monkeypatch.setenv(name, "twelve signs")
    assert script("../a", "--run-commands", command="rerun")["match"] == "exact"
