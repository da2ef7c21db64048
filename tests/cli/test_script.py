"""`bench script` on real processes. The toy program is Python without `site`, which starts at once."""

import ast
import json
import os
import py_compile
import shlex
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from bench.cli.main import main
from tests.formats.support import SCHEMA, closed, faults
from tests.support import ROOT, codes

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name == "nt", reason="uses POSIX signals and links")]

PYTHON = shlex.quote(sys.executable)
TRAIN = """\
import math, os, sys, time
from model import FACTOR

seed, lr, rest = int(sys.argv[1]), float(sys.argv[2]), sys.argv[3:]
def note(event):
    with open(os.environ["CALLS"], "a") as file:
        file.write(repr((event, os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES"), sys.argv[1:])) + "\\n")
note("began")
exec(os.environ.get("MISCHIEF", ""))
loss = FACTOR * (1 + math.log10(lr / 0.003) ** 2) * (1 + seed % 7 / 10) * (0.8 if "better" in rest else 1)
print("val_loss:", loss, "test_loss:", loss + 1)
"""
COMMAND = f"{PYTHON} -S train.py {{seed}} {{lr}}"
WITH_SITE = COMMAND.replace(" -S", "")
FIGURES = ["--select", "val_loss", "--score", "test_loss"]
TWO = ["--baseline", COMMAND, "--idea", f"{COMMAND} better", *FIGURES]
FEW = ["--seeds", "2", "--lr", "0.003"]  # two runs an arm
ONE = ["--seeds", "1", "--lr", "0.003"]
SIX = ["--seeds", "6", "--trials", "3", "--lr", "1e-3:1e-2"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "my project").mkdir()
    (folder / "train.py").write_text(TRAIN)
    (folder / "model.py").write_text("FACTOR = 1.0\n")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    (tmp_path / "calls").touch()
    return folder


@pytest.fixture
def script(capsys):
    def run(*arguments, status=0, command="script"):
        got, (out, err) = main([command, *arguments, "--json"]), capsys.readouterr()
        assert got == status, err
        return err if status == 2 else json.loads(out)

    return run


def calls(event="began"):
    notes = map(ast.literal_eval, Path(os.environ["CALLS"]).read_text().splitlines())
    return [rest for kind, *rest in notes if kind == event]


def git(*arguments):
    who = [
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "protocol.file.allow=always",
    ]
    subprocess.run(["git", *who, *arguments], check=True, capture_output=True)


def commit():
    git("init")
    git("add", ".")
    git("commit", "-m", "first")


def started(*arguments):
    """It heeds Ctrl-C even where the tests run in the background."""
    start = "import signal; signal.signal(2, signal.SIG_DFL); from bench.cli.main import main; exit(main())"
    command = [sys.executable, "-c", start, "script", *arguments]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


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
    content = script(*TWO, *SIX, "--jobs", "2", "--out", "runs/screen/better")
    assert (content["practical_verdict"], content["system_verdict"]) == ("helps", "partial")
    assert faults(content, closed(SCHEMA)) == []
    again = script(*shlex.split(content["provenance"]["command"])[2:])
    assert (again["provenance"]["experiment"], again["timing"]["steps"]) == (
        content["provenance"]["experiment"],
        0,
    )
    before = len(calls())
    assert "inconsistent" not in codes(script("runs/screen/better", command="audit"))
    assert "better" in json.dumps(script("runs/screen", command="board"))
    assert f"{COMMAND} better" in script("runs/screen/better", command="rerun", status=2)
    assert "--run-commands" in script("runs/screen", command="confirm", status=2)
    assert len(calls()) == before
    assert script("runs/screen/better", "--run-commands", command="rerun")["match"] == "exact"
    assert len(calls()) == 2 * before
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


def test_a_baseline_runs_once_and_an_edit_is_never_missed(script, project):
    def fresh(idea="better"):
        arguments = [
            "--baseline",
            f"{COMMAND} --config=a.yaml",
            "--idea",
            f"{COMMAND} --config=a.yaml {idea}",
        ]
        return script(*arguments, *FIGURES, *FEW, "--watch", "data")["timing"]["steps"]

    (project / "data").mkdir()
    (project / "notes.txt").write_text("tracked")
    git("init")
    git("add", "notes.txt")
    (project / "a.yaml").write_text("named")
    assert [fresh(), fresh(), fresh("other")] == [4, 0, 2]
    for name in ("train.py", "model.py", "a.yaml", "notes.txt", "data/new.csv"):
        with (project / name).open("a") as file:
            file.write("# edited\n")
        assert fresh() == 4, name
    (project / "unrelated.py").write_text("")
    assert fresh() == 0


@pytest.mark.parametrize(
    ("name", "reading"),
    [
        ("train.py", ""),
        ("../library/layer.py", "sys.path.append('../library'); __import__('layer')"),
        ("env/site-packages/layer/__init__.py", "sys.path.append('env/site-packages'); __import__('layer')"),
        ("conf/new.yaml", "open('conf/new.yaml')"),
        ("../bin/wrapper", ""),
    ],
)
def test_an_edit_to_what_the_command_does_not_name_is_not_missed(script, project, monkeypatch, name, reading):
    (wrapper := project.parent / "bin/wrapper").parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec {PYTHON} train.py "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=os.pathsep)
    monkeypatch.setenv("MISCHIEF", reading)
    (file := project / name).parent.mkdir(parents=True, exist_ok=True)
    file.touch()
    if name.endswith(".py"):
        py_compile.compile(str(file))  # so that the source is not opened
    arguments = ["--baseline", "wrapper {seed} {lr}", "--idea", "wrapper {seed} {lr} better", *FIGURES, *ONE]
    assert [script(*arguments)["timing"]["steps"] for _ in range(2)] == [2, 0]
    file.write_text(file.read_text() + "# edited\n")
    assert script(*arguments)["timing"]["steps"] == 2


@pytest.mark.parametrize(
    "mischief",
    [
        "open('a.yaml'); os.system('echo edited > a.yaml')",
        "seed and os.system('echo edited > a.yaml'); open('a.yaml')",
    ],
    ids=["within a run", "between runs"],
)
def test_an_edit_to_a_file_that_the_runs_read_stops_them(script, project, monkeypatch, mischief):
    (project / "a.yaml").touch()
    monkeypatch.setenv("MISCHIEF", mischief)
    arguments = ["--baseline", WITH_SITE, "--idea", f"{WITH_SITE} better", *FIGURES, *FEW]
    assert "a.yaml changed while" in script(*arguments, status=2)
    script(*arguments, "--ignore", "a.yaml")


def test_what_a_run_generates_and_reads_is_no_edit(script, project, monkeypatch):
    (project / ".kernels").mkdir()
    generate = "os.system(f'echo {seed} > .kernels/a.py'); print(seed, file=open('a.yaml', 'w'))"
    monkeypatch.setenv("MISCHIEF", f"{generate}; open('.kernels/a.py'); open('a.yaml')")
    arguments = ["--baseline", WITH_SITE, "--idea", f"{WITH_SITE} better", *FIGURES, *FEW]
    assert [script(*arguments)["timing"]["steps"] for _ in range(2)] == [4, 0]


def test_a_file_that_the_program_created_is_watched_once_it_is_edited(script, project, monkeypatch):
    default = "os.path.exists('a.json') or print(1, file=open('a.json', 'w'))"
    monkeypatch.setenv("MISCHIEF", f"{default}; FACTOR = float(open('a.json').read())")
    arguments = ["--baseline", f"{COMMAND} a.json", "--idea", f"{COMMAND} a.json better", *FIGURES, *ONE]
    assert scores(script(*arguments)) == (2.0, 1.8)
    (project / "a.json").write_text("5")
    assert scores(script(*arguments)) == (6.0, 5.0)


def test_a_run_during_an_edit_is_not_stored(script, project, monkeypatch):
    monkeypatch.setenv("MISCHIEF", "seed == 1 and open('model.py', 'w').write('FACTOR = 9.0')")
    assert "model.py changed while" in script(*TWO, *FEW, status=2)
    (project / "model.py").write_text("FACTOR = 1.0\n")
    monkeypatch.delenv("MISCHIEF")
    assert script(*TWO, *FEW)["timing"]["steps"] == 2


def test_a_file_that_the_program_writes_is_no_edit(script, project, monkeypatch):
    monkeypatch.setenv("MISCHIEF", "open(rest[1], 'a').write('more')")

    def arguments(name):
        return [
            "--baseline",
            f"{COMMAND} --log {name}",
            "--idea",
            f"{COMMAND} --log {name} better",
            *FIGURES,
            *FEW,
        ]

    assert [script(*arguments("new.txt"))["timing"]["steps"] for _ in range(2)] == [4, 0]
    (project / "old.txt").write_text("from a run by hand")
    assert "--ignore" in script(*arguments("old.txt"), status=2)
    script(*arguments("old.txt"), "--ignore", "old.txt")


@pytest.mark.parametrize(
    ("mischief", "words"),
    [
        ("sys.exit('no such data')", "no such data"),
        ("print('loss: 1, top=2'); sys.exit()", "It gave: loss, top"),
    ],
)
def test_a_first_failure_stops_everything_and_is_not_stored(script, monkeypatch, mischief, words):
    monkeypatch.setenv("MISCHIEF", mischief)
    assert words in script(*TWO, *SIX, "--jobs", "4", status=2)
    assert len(calls()) <= 2
    monkeypatch.delenv("MISCHIEF")
    assert script(*TWO, *FEW)["idea"]["diverged"] == []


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
def test_a_launcher_gives_the_same_scores(script):
    one = [*TWO, *ONE]
    assert started(*one, "hydra/launcher=submitit_local").wait(120) == 0
    launched = script(*one)
    assert (launched["idea"]["per_seed"], launched["baseline"]["per_seed"]) == ([1.8], [2.0])
    assert (launched["timing"]["steps"], len(calls())) == (0, 2)


@pytest.mark.parametrize("number", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_no_child_outlives_the_command(monkeypatch, number):
    monkeypatch.setenv("MISCHIEF", "os.fork() or (os.setsid(), note('forked')); time.sleep(99)")
    process = started(*TWO, *FEW, "--jobs", "2")
    until(lambda: len(calls("forked")) == 2)
    process.send_signal(number)
    assert process.wait(60) == (130 if number == signal.SIGINT else -number)
    until(lambda: all(is_gone(call[0]) for call in calls() + calls("forked")))


def test_killed_at_ten_moments_it_gives_the_same_report_and_repeats_no_finished_run(
    script, monkeypatch, tmp_path
):
    def results(content):
        arms = [content[role] | {"runs": None} for role in ("baseline", "idea")]
        return arms, content["comparison"], content["provenance"]

    whole = script(*TWO, *SIX, "--no-cache")
    runs = len(calls())
    (tmp_path / "calls").write_text("")
    # Every fourth run hangs, so that the kill finds it unfinished.
    hang = "open(os.environ['CALLS']).read().count('began') % 4 or (note('hung'), time.sleep(99))"
    with monkeypatch.context() as patch:
        patch.setenv("MISCHIEF", hang)
        for moment in range(1, 11):
            process = started(*TWO, *SIX)
            until(lambda moment=moment: len(calls("hung")) == moment)
            process.send_signal((signal.SIGKILL, signal.SIGTERM, signal.SIGINT)[moment % 3])
            process.wait(60)
    assert results(script(*TWO, *SIX)) == results(whole)
    assert len(calls()) == runs + 10


AGAINST = ["--against", "HEAD", *FIGURES, *FEW]


def scores(content):
    return content["baseline"]["per_seed"][0], content["idea"]["per_seed"][0]


def snapshot(folder):
    return {
        path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()
    }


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
    before, command = snapshot(project), f"{PYTHON} '{project}/train.py' {{seed}} {{lr}} ../outside.csv"
    content = script("--idea", command, *AGAINST, "--out", str(tmp_path / "a"))
    assert snapshot(project) == before
    assert scores(content) == (2.0, 1.5)
    assert content["provenance"]["external"]["diff"] == ["model.py (+1 -1)"]
    (project / "model.py").write_text("FACTOR = 0.25\n")
    second = script("--idea", command, *AGAINST, "--out", str(tmp_path / "b"))
    assert ["took turns" in (tmp_path / name / "README.md").read_text() for name in "ab"] == [True, False]
    assert (scores(second), second["timing"]["reused_steps"]) == ((2.0, 1.25), 2)


def test_a_revision_without_changes_is_the_same_program(script):
    commit()
    assert "same_program" in codes(script("--idea", WITH_SITE, *AGAINST))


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
