"""`close`, `replay`, and the evaluator for OpenEvolve."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bench
from bench.cli.main import main
from tests.cli.script.support import REAL_PROCESSES, calls, git
from tests.support import ROOT, codes
from tests.workflows.gate.support import COMMAND, INIT, edit, swap

pytestmark = [*REAL_PROCESSES, pytest.mark.usefixtures("program")]


def test_close_is_an_ordinary_report_on_new_seeds_and_the_unused_score(gate, capsys):
    gate("init", "--command", COMMAND, "--select", "val_loss", "--score", "test_loss")
    assert gate("close") == {"gate": gate("log")}
    for gain in (0.1, 0.3):
        edit(gain=gain)
        gate("try")
    edit(gain=-5)  # left in the tree, and never tried
    searched = {seed for _, seed, _ in calls()}
    report = gate("close", "--out", "../closed")
    assert (report["metric"], report["practical_verdict"]) == ("test_loss", "helps")
    assert report["gate"]["closing"]["change"] == pytest.approx(-0.3, abs=1e-3)
    assert not searched & set(report["protocol"]["seeds"])
    assert gate("close", "--out", "../again")["protocol"]["seeds"] == report["protocol"]["seeds"]
    assert "+GAIN = 0.3" in Path("../closed/changes.patch").read_text()
    assert "inconsistent" not in codes(bench.audit("../closed").to_dict())
    assert main(["rerun", "../closed", "--run-commands"]) == 2 and "gate close" in capsys.readouterr().err


def test_a_keep_that_only_mends_the_rate_does_not_survive_tuning(gate):
    gate("init", "--command", f"{COMMAND} {{lr}}", "--score", "val_loss", "--lr", "0.03", "--seeds", "6")
    edit(best_rate=0.03)
    assert gate("try")["change"] == pytest.approx(-0.1)
    closing = gate("close", "--out", "../closed")["gate"]["closing"]
    assert closing["untuned_change"] == pytest.approx(-0.1) and closing["surviving"] < 0.1


def test_a_replay_tells_which_commits_were_real_and_what_the_whole_is_worth(gate):
    gate(*INIT, "--protect", "prepare.py")
    steps = {
        "real": lambda: edit(gain=0.1),
        "harmful": lambda: edit(gain=0.08),
        "notes": lambda: Path("NOTES.md").write_text("so far so good"),
        "broken": lambda: edit(gain="1 / 0"),
        "diverging": lambda: edit(gain="math.nan"),
        "mended": lambda: edit(gain=0.2),
        "easier": lambda: swap("loss +", "loss - 1 +", "prepare.py"),
        "broken again": lambda: edit(gain="2 / 0"),
    }
    for note, step in steps.items():
        step()
        git("add", ".")
        git("commit", "-m", note)
    edit(gain=9)
    log = gate("replay", "HEAD~8..", "--out", "../whole")["gate"]
    assert [(each["note"], each["code"]) for each in log["tries"]] == list(
        zip(
            steps,
            ["ahead", "behind", "no_edit", "crashed", "diverged", "ahead", "protected", "crashed"],
            strict=True,
        )
    )
    assert log["tries"][5]["change"] == pytest.approx(-0.12, abs=1e-3)
    assert log["closing"]["change"] == pytest.approx(-1.2, abs=1e-3)
    assert "total ends at" in log["closing"]["doubts"][0] and gate("log")["tries"] == []
    runs = len(calls())
    assert "changes to protected files" in gate("replay", "HEAD~8..", "--out", "../again", as_json=False)
    assert len(calls()) <= runs + 2  # a repeat for each arm of the report
    own = gate("replay", "HEAD~8..HEAD~7", "--command", COMMAND, "--score", "test_loss", "--out", "../own")
    assert own["gate"]["keeps"] == 1


EVOLUTION = """
import openevolve
from openevolve.config import Config, LLMModelConfig
from pathlib import Path

class Scripted:
    '''Stands in for the language model.'''
    def __init__(self, config):
        self.model, self.gains = "scripted", iter(["-0.1", "0.1", "1 / 0", "0.05", "0.3", "0.2"])
    async def generate_with_context(self, *given, **options):
        code = Path("train.py").read_text().replace("= 0.0\\n", f"= {next(self.gains)}\\n")
        return f"```python\\n{code}```"

if __name__ == "__main__":
    config = Config(diff_based_evolution=False)
    model = LLMModelConfig(name="scripted", init_client=Scripted, weight=1)
    config.llm.models = config.llm.evaluator_models = [model]
    config.evaluator.cascade_evaluation = False
    result = openevolve.run_evolution("train.py", "evaluator.py", config, iterations=6, output_dir="evolved")
    Path("best.txt").write_text(result.best_code)
"""


def test_openevolve_ends_on_the_program_that_the_gate_kept_last(gate):
    pytest.importorskip("openevolve")
    gate(*INIT)
    shutil.copy(ROOT / "examples/openevolve_evaluator.py", "evaluator.py")
    Path("evolve.py").write_text(EVOLUTION)
    subprocess.run([sys.executable, "evolve.py"], check=True)
    decisions = [each["decision"] for each in gate("log")["tries"]]
    assert decisions == ["discard", "keep", "crash", "discard", "keep", "discard"]
    assert "GAIN = 0.3\n" in Path("best.txt").read_text()
