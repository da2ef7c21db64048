"""A stored run is used only while it is not stale."""

import pytest

from tests.cli.script.support import (
    COMMAND,
    FEW,
    ONE,
    REAL_PROCESSES,
    TWO,
    WITH_SITE,
    both,
    calls,
    commit,
    started,
    until,
)
from tests.support import codes

pytestmark = REAL_PROCESSES


THREE = ["--seeds", "3", "--lr", "0.003"]


def reused(content):
    return content["timing"]["reused_steps"]


def test_a_baseline_runs_once_and_a_file_that_no_run_reads_costs_nothing(script, project):
    (project / "notes.md").write_text("a")
    commit()
    assert reused(script(*TWO, *THREE)) == 0
    first = script(*TWO, *THREE, "--out", "runs/a")
    (project / "notes.md").write_text("b")
    (project / "new.py").touch()
    commit()
    second = script(*TWO, *THREE, "--out", "runs/a")
    assert (reused(first), reused(second)) == (4, 4)  # all but one repeat for each arm
    assert second["provenance"] == first["provenance"]
    assert reused(script(*TWO, *THREE, "--idea", f"{COMMAND} other")) == 2


# Each scales the last seed alone, so that the repeat of the first cannot be what finds it.
@pytest.mark.parametrize(
    ("name", "reading"),
    [
        ("settings.json", "open('settings.json').read()"),
        ("data/large.bin", "os.popen('cat data/large.bin').read()"),
        ("many/3", "os.popen('cat many/3').read()"),
        ("../outside.txt", "open('../outside.txt').read()"),
        ("../library/layer.py", "sys.path.append('../library') or __import__('layer').__doc__"),
        ("../site-packages/layer.py", "sys.path.append('../site-packages') or __import__('layer').__doc__"),
    ],
)
def test_a_change_to_what_a_run_read_is_seen(script, project, monkeypatch, name, reading):
    def write(value):
        file.write_text(
            f"'{value}'" if name.endswith(".py") else f"{value}" + " " * 1_100_000 * ("large" in name)
        )

    monkeypatch.setattr("bench.training.external.snapshot.BULKY", 2)
    (file := project / name).parent.mkdir(exist_ok=True)
    for other in "012" * name.startswith("many"):
        (file.parent / other).touch()
    monkeypatch.setenv("MISCHIEF", f"FACTOR = float({reading}) if seed else 1")
    for value in (1, 20):
        write(value)
        assert script(*both(WITH_SITE), *FEW)["baseline"]["per_seed"] == [2, pytest.approx(1 + 1.1 * value)]


def test_a_variable_that_the_code_names_counts_and_no_other(script, project, monkeypatch):
    (project / "go.sh").write_text('echo "val_loss: 1 test_loss: $(($1 * SCALE))"\n')
    arguments = [*both("sh go.sh {seed} {lr}"), *FEW]
    monkeypatch.setenv("SCALE", "1")
    script(*arguments)
    monkeypatch.setenv("TERMINAL_NUMBER", "2")
    assert reused(script(*arguments)) == 2
    monkeypatch.setenv("SCALE", "5")
    assert script(*arguments)["baseline"]["per_seed"] == [0, 5]


def test_what_the_kit_cannot_see_is_found_by_a_repeat(script, tmp_path, monkeypatch):
    monkeypatch.setenv("MISCHIEF", f"FACTOR = float(os.popen('cat {tmp_path}/data').read())")
    (tmp_path / "data").write_text("1")
    script(*TWO, *THREE)
    (tmp_path / "data").write_text("10")
    assert script(*TWO, *ONE)["baseline"]["per_seed"] == [11]
    # The first run is fresh now, and must not vouch for those that were stored with its predecessor.
    assert script(*TWO, *THREE)["baseline"]["per_seed"] == pytest.approx([11, 12, 13])


def test_a_watched_file_counts_although_no_run_is_seen_to_read_it(script, tmp_path):
    counts = []
    for text in "aab":
        (tmp_path / "data").write_text(text)
        counts.append(reused(script(*TWO, *FEW, "--watch", "../data")))
    assert counts == [0, 2, 0]


def test_runs_that_vary_by_themselves_serve_only_to_go_on(script, monkeypatch):
    noise = "FACTOR = 1 + os.getpid() / 1e7"
    monkeypatch.setenv("MISCHIEF", f"{noise}; seed == 2 and (note('hung'), time.sleep(99))")
    process = started(*TWO, *THREE)
    until(lambda: calls("hung"))
    process.terminate()
    process.wait(60)
    monkeypatch.setenv("MISCHIEF", noise)
    assert [reused(script(*TWO, *THREE)) for _ in range(2)] == [2, 0]


def test_the_checkpoint_of_a_run_by_hand_is_no_input(script, project, monkeypatch):
    monkeypatch.setenv("MISCHIEF", "open('model.pt', 'w').write('new'); open('model.pt').read()")
    (project / "model.pt").write_text("by hand")
    inputs = script(*both(WITH_SITE), *ONE)["provenance"]["external"]["inputs"]
    assert inputs["idea"] == ["model.py", "train.py"]


def test_another_rule_for_a_metric_needs_no_new_runs(script, monkeypatch):
    monkeypatch.setenv("MISCHIEF", "print('val_loss: 0.25')")
    (advice,) = (each for each in script(*TWO, *FEW)["warnings"] if each["code"] == "last_value")
    assert "min:val_loss" in advice["message"]
    content = script(*TWO, *FEW, "--score", "min:val_loss")
    assert (reused(content), content["idea"]["per_seed"]) == (2, [0.25, 0.25])
    assert "selection_on_test" in codes(content)
