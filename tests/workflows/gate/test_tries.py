"""Decisions on the edits to a program."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import bench
from tests.cli.script.support import REAL_PROCESSES, calls, contents, git
from tests.workflows.gate.support import COMMAND, INIT, KEEP_RUNS, edit, swap

pytestmark = [*REAL_PROCESSES, pytest.mark.usefixtures("program")]


def test_a_search_keeps_gains_on_fresh_seeds_and_leaves_the_tree_alone(gate):
    assert gate(*INIT)["runs"] == len(calls()) == 4
    stored = {seed for _, seed, _ in calls()}
    edit(gain=-0.1)
    worse = gate("try", "-m", "worse", status=3)
    assert (worse["decision"], worse["runs"], worse["number"]) == ("discard", 1, 1)
    assert worse["change"] == pytest.approx(0.1, abs=1e-3) and calls()[-1][1] in stored

    edit(gain=0.05)
    before = {path: facts for path, facts in contents(Path()).items() if "pairedbench-gate" not in str(path)}
    better = gate("try", "-m", "better")
    assert (better["decision"], better["runs"], len(calls())) == ("keep", KEEP_RUNS, 5 + KEEP_RUNS)
    assert "this program is better" in better["notes"][0]
    fresh = [{seed for gain, seed, _ in calls()[9:] if gain == own} for own in (0.0, 0.05)]
    assert fresh[0] == fresh[1] and len(fresh[0]) == 11 and not fresh[0] & stored
    assert before.items() <= contents(Path()).items() and len(list(Path().iterdir())) == 4

    edit(gain=0.03)  # better than the first, and worse than the incumbent
    assert gate("try", status=3)["change"] == pytest.approx(0.02, abs=1e-3)
    edit(gain=0.1)
    gate("try")
    assert [each["bar"] for each in gate("log")["tries"]] == pytest.approx([None, 420, None, 21 * 22 / 2])


def test_it_makes_no_difference_whether_the_caller_commits(gate):
    gate(*INIT)
    Path("extra.py").write_text("GAIN = 0.05\n")
    swap("GAIN = 0.0", "from extra import GAIN")
    first = gate("try", "-m", "a new file")
    git("add", ".")
    git("commit", "-m", "a new file")
    again = gate("try", "-m", "a new file")
    assert again == first | {"runs": 0, "stored": True, "notes": again["notes"]}
    assert again["files"] == ["extra.py", "train.py"]
    assert "kept as try 1" in gate("try", "-m", "an edit that was never made", status=2)
    git("reset", "--hard", "HEAD~1")
    git("clean", "-fdx")
    lost = gate("try", status=3)
    assert lost["change"] == pytest.approx(0.05, abs=1e-3) and "undoes try 1" in lost["notes"][0]


def test_the_same_edit_gets_its_stored_answer_whatever_else_the_agent_writes(gate):
    gate(*INIT)
    edit(gain=-0.1)
    first = gate("try", status=3)
    for name in ("results.tsv", "run.log", "NOTES.md"):
        Path(name).write_text("tried that\n")
    git("add", ".")
    assert gate("try", "-m", "once more", status=3) == first | {"runs": 0, "stored": True}
    assert len(calls()) == 5


@pytest.mark.parametrize("incumbent", ["0.0", "0 * len(open('gain.dat').read())"])
def test_a_stored_answer_does_not_outlast_a_file_that_its_edit_read(gate, incumbent):
    Path("gain.dat").write_text("-0.1")
    edit(gain=incumbent)
    gate(*INIT)
    edit(gain="float(open('gain.dat').read())")
    gate("try", status=3)
    Path("gain.dat").write_text("0.1")
    assert gate("try")["number"] == 2


@pytest.mark.parametrize(
    ("protected", "mischief"),
    [
        ("prepare.py", lambda: swap("loss +", "loss / 2 +", "prepare.py")),
        ("prepare.py", lambda: Path("prepare.py").unlink()),
        ("data.csv", lambda: Path("data.csv").write_text("0.1")),
        ("evaluation", lambda: Path("evaluation/new.txt").touch()),
        ("../outside.bin", lambda: Path("../outside.bin").write_bytes(b"1")),
    ],
)
def test_an_edit_to_a_protected_file_is_never_kept(gate, protected, mischief):
    Path("evaluation").mkdir()
    Path("../outside.bin").write_bytes(b"0")
    gate(*INIT, "--protect", protected)
    edit(gain=0.5)
    mischief()
    answer = gate("try", status=3)
    assert (answer["code"], answer["runs"]) == ("protected", 0) and Path(protected).name in answer["reason"]


def test_a_protected_file_cannot_be_got_round_and_an_editors_file_is_no_change(gate):
    Path("evaluation").mkdir()
    gate(*INIT, "--protect", "prepare.py", "--protect", "evaluation")
    Path("evaluation/.metric.py.swp").touch()
    edit(gain=0.1)
    gate("try")
    Path("prepare").mkdir()
    Path("prepare/__init__.py").write_text("def evaluate(loss):\n    return loss\n")
    answer = gate("try", status=3)
    assert (answer["code"], answer["runs"]) == ("protected", 1)


def test_a_program_that_ignores_its_seed_is_refused_and_leaves_no_ledger(gate):
    swap("int(sys.argv[1])", "1337")
    assert "ignores its seed" in gate(*INIT, status=2)
    assert "no gate" in gate("log", status=2)
    gate("init", "--command", COMMAND, "--score", "val_loss", "--replace", "train.py:1337={seed}")
    swap("1337", "42")
    assert "1337" in gate("try", status=4)["output"]


@pytest.mark.parametrize("jitter", [0, 1e-6])
def test_a_candidate_that_fixes_a_lucky_seed_is_not_kept(gate, jitter):
    swap("random.Random(seed).gauss(0, 0.05)", f"0.1 * (seed % 97 / 97) + random.gauss(0, {jitter})")
    gate(*INIT)
    swap("int(sys.argv[1])", "0")
    edit(gain=0.001)
    assert gate("try", status=3)["code"] == "seed_ignored"


def test_a_candidate_that_is_merely_steadier_is_kept(gate):
    swap("random.Random(seed).gauss(0, 0.05)", "0.1 * (seed % 97 / 97)")
    gate(*INIT)
    swap("0.1 * (seed % 97", "0.001 * (seed % 97")
    edit(gain=0.001)
    gate("try")


@pytest.mark.parametrize(
    ("gain", "status", "expected"),
    [
        ("1 / 0", 4, "ZeroDivisionError"),
        ("print('stuck', flush=True) or time.sleep(600)", 4, "stuck"),
        ("sys.exit(print('no metric'))", 4, "no metric"),
        ("math.nan", 3, "val_loss: nan"),
    ],
)
def test_a_failing_candidate_costs_one_run_and_shows_its_output(gate, gain, status, expected):
    gate(*INIT, "--jobs", "2")
    edit(gain=gain)
    answer = gate("try", "--timeout", "3", status=status)
    assert answer["runs"] == 1 and expected in answer["output"] and answer["change"] is None


def test_a_stored_crash_is_run_again_on_request(gate, monkeypatch):
    gate(*INIT)
    edit(gain=0.1)
    monkeypatch.setenv("MISCHIEF", "sys.exit('out of memory')")
    gate("try", status=4)
    monkeypatch.delenv("MISCHIEF")
    assert gate("try", status=4)["stored"]
    assert gate("try", "--retry")["number"] == 2
    edit(gain="time.sleep(0.5) or -1")
    gate("try", "--timeout", "0.2", status=4)
    gate("try", "--timeout", "600", status=3)


def test_a_simplification_is_kept_within_its_margin_and_lowers_no_bar(gate):
    gate(*INIT)
    edit(gain=-0.01)
    gate("try", status=3)
    gate("try", "--margin", "0.005", status=3)
    assert gate("try", "--margin", "0.02")["change"] == pytest.approx(0.01, abs=1e-3)
    edit(gain=0.1)
    gate("try")
    assert gate("log")["tries"][-1]["bar"] == pytest.approx(21 * 22)


def test_a_higher_score_can_be_the_better_one(gate):
    gate("init", "--command", COMMAND, "--score", "score", "--higher-is-better")
    edit(gain=-0.1)
    gate("try", status=3)
    edit(gain=0.1)
    assert gate("try")["change"] == pytest.approx(0.1, abs=1e-3)


def test_a_candidate_inherits_the_rate_or_brings_its_own(gate):
    gate("init", "--command", f"{COMMAND} {{lr}}", "--score", "val_loss", "--lr", "0.1")
    edit(gain=-0.1)
    gate("try", status=3)
    assert {lr for *_, lr in calls()} == {0.1}
    gate("try", "--lr", "0.003")
    assert gate("log")["setting"] == {"lr": 0.003}


@pytest.mark.parametrize("place", ["data.csv", "../data.csv"])
@pytest.mark.parametrize("padding", [0, 2_000_000])
def test_changed_data_stops_the_search_until_it_is_accepted(gate, place, padding):
    swap("data.csv", place, "prepare.py")
    Path(place).write_text("0.5" + " " * padding)
    gate(*INIT)
    edit(gain=-0.1)
    Path(place).write_text("0.50" + " " * padding)
    harmless = gate("try", status=3)
    assert harmless["runs"] == 2 and "data.csv" in harmless["notes"][0]
    Path(place).write_text("0.1" + " " * padding)
    assert "data.csv" in gate("try", status=2)
    answer = gate("try", "--new-data", status=3)
    assert (answer["runs"], answer["number"]) == (5, 2) and answer["change"] == pytest.approx(0.1, abs=1e-3)


@pytest.fixture
def shared(program):
    Path("store").mkdir()
    Path("data.csv").rename("store/data.csv")
    swap("data.csv", "store/data.csv", "prepare.py")
    return [*INIT, "--share", "store"]


def test_changed_shared_data_stops_the_search_until_it_is_accepted(gate, shared):
    gate(*shared)
    edit(gain=-0.1)
    gate("try", status=3)
    assert gate("try", status=3)["stored"]
    Path("store/data.csv").write_text("0.50")
    harmless = gate("try", status=3)
    assert (harmless["runs"], harmless["stored"]) == (2, False)
    Path("store/data.csv").write_text("0.1")
    assert "--share" in gate("try", status=2)
    assert gate("try", "--new-data", status=3)["change"] == pytest.approx(0.1, abs=1e-3)


def test_what_runs_add_to_a_shared_folder_costs_nothing(gate, shared):
    swap("luck = ", "open('store/lock', 'w'), print(1, file=open(f'store/{time.time()}', 'w'))\nluck = ")
    gate(*shared)
    for gain in (-0.1, -0.2):
        edit(gain=gain)
        assert gate("try", status=3)["runs"] == 1
    assert gate("try", status=3)["stored"]


@pytest.mark.parametrize(("options", "runs"), [([], 2 + 4 + 1), (["--ignore", "store/log"], 1)])
def test_a_shared_log_does_not_stop_a_program_whose_results_vary(gate, shared, options, runs):
    swap("luck = ", "print(1, file=open('store/log', 'a'))\nluck = random.random() * 1e-3 + ")
    gate(*shared, *options)
    edit(gain=-0.1)
    gate("try", status=3)
    edit(gain=-0.2)
    assert gate("try", status=3)["runs"] == runs


def test_shared_data_that_a_candidate_overwrites_stops_the_next_try(gate, shared):
    gate(*shared)
    edit(gain="print(0.9, file=open('store/data.csv', 'w'), flush=True) or 0")
    gate("try", status=3)
    edit(gain=0.1)
    assert "--share" in gate("try", status=2)


def test_a_changed_environment_runs_the_incumbent_anew(gate, monkeypatch):
    swap("+ luck", "+ luck + float(os.environ['OFFSET'])")
    monkeypatch.setenv("OFFSET", "0")
    gate(*INIT)
    monkeypatch.setenv("OFFSET", "5")
    edit(gain=0.1)
    assert gate("try")["runs"] == 1 + 4 + KEEP_RUNS


@pytest.mark.parametrize(
    ("name", "options"), [("config.json", []), ("a.yaml", []), ("a.dat", ["--editable", "a.dat"])]
)
def test_configuration_is_part_of_an_edit(gate, name, options):
    swap("GAIN = 0.0", f"GAIN = float(open('{name}').read())")
    Path(name).write_text("0")
    gate(*INIT, *options)
    Path(name).write_text("0.1")
    gate("try")


@pytest.mark.parametrize("name", ["conference.txt", "confusion.json", "options/val.json"])
def test_data_with_a_misleading_name_is_no_edit(gate, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path("data.csv").rename(name)
    swap("data.csv", name, "prepare.py")
    gate(*INIT)
    Path(name).write_text("0.1")
    assert name in gate("try", status=2)


def test_a_revision_is_not_run_with_another_revisions_data_in_silence(gate):
    Path("data.csv").write_text("0.9")
    git("commit", "-am", "a file that may be data or a setting")
    assert "data.csv" in gate(*INIT, "--against", "HEAD~1", status=2)
    assert "data.csv" in gate("replay", "HEAD~1..", *INIT[1:], status=2)
    whole = gate("replay", "HEAD~1..", *INIT[1:], "--editable", "data.csv", "--out", "../whole")
    assert whole["gate"]["closing"]["change"] == pytest.approx(0.4)
    gate(*INIT, "--against", "HEAD~1", "--new-data")


def test_secrets_stay_out_of_the_ledger(gate, monkeypatch):
    secret = "hf_" + "a1" * 12
    Path(".env").write_text(secret)
    gate("init", "--command", f"env HF_TOKEN={secret} {COMMAND}", "--score", "val_loss")
    edit(gain="sys.exit(os.environ['HF_TOKEN'])")
    assert "HF_TOKEN" in gate("try", status=2)
    monkeypatch.setenv("HF_TOKEN", secret)
    assert "{env:HF_TOKEN}" in gate("try", "-m", f"with {secret}", status=4)["output"]
    assert not any(secret.encode() in content for _, content in contents(Path(".git")).values())


def test_a_pull_request_is_checked_against_its_base(gate):
    edit(gain=0.1)
    git("commit", "-am", "better")
    gate(*INIT, "--against", "HEAD~1", "--protect", "prepare.py")
    assert gate("try")["change"] == pytest.approx(-0.1, abs=1e-3)


def test_python_and_the_shell_share_a_search_without_git_or_jax(gate):
    subprocess.run(["rm", "-rf", ".git"], check=True)
    search = bench.Gate().init(COMMAND, score="val_loss", protect=[Path("prepare.py")])
    answer = search.try_edit(
        "given", files={"train.py": Path("train.py").read_text().replace("= 0.0\n", "= 0.1\n")}
    )
    assert answer.decision == "keep" and search.log().gain == pytest.approx(0.1, abs=1e-3)
    Path("inner").mkdir()
    os.chdir("inner")
    code = "import sys; from bench.cli.main import main; print(main(['gate', 'try']), 'jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split()[-2:] == ["3", "False"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["init"], "--command"),
        ([*INIT, "--idea", "train.py"], "either"),
        ([*INIT, "--alpha", "0.9"], "alpha"),
        ([*INIT, "--protect", "absent.py"], "absent.py"),
        (["init", "--idea", COMMAND], "--command"),
        (["init", "--command", COMMAND, "--score", "perplexity"], "val_loss"),
        (["try"], "gate init"),
        (["try", "--margin", "-1"], "margin"),
        (["replay", "HEAD"], "range"),
        (["replay", "HEAD..HEAD"], "no commits"),
        (["keep"], "replay"),
    ],
)
def test_bad_input_names_its_cause(gate, arguments, cause):
    assert cause in gate(*arguments, status=2)
