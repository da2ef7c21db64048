"""`new`, `check` and `guide`, and an idea in the user's own config folder."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from bench.cli.main import main
from tests.support import ROOT

TRACKS = """
import dataclasses
from tests.support import TOY
def track(every_position=False):
    return dataclasses.replace(TOY, every_position=every_position)
"""
MODEL = """\
import jax.numpy as jnp, numpy as np, bench
print("loading")
def model(width=8):
    def apply(params, x):
        return {output}
    return bench.Model(lambda key, x: jnp.sin(jnp.arange(2.0 * width)).reshape(2, -1), apply)
idea = bench.Idea(model, {options})
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "toy.py").write_text(TRACKS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


def write_model(path="mine.py", output="x @ params", options=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(MODEL.format(output=output, options=options))


def test_a_new_idea_passes_every_check(capsys):
    assert main(["new", "models/mine"]) == 0
    assert "check models/mine.py" in capsys.readouterr().out
    assert main(["check", "models/mine.py", "track=toy.py", "--json"]) == 0
    clauses = json.loads(capsys.readouterr().out)["clauses"]
    assert all(clause["passed"] for clause in clauses)
    assert [clause["name"] for clause in clauses[-2:]] == ["settings", "signatures"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["optimizer", "loss"])
def test_a_new_change_to_training_passes_every_check(kind, capsys):
    assert main(["new", "mine", "--kind", kind]) == 0
    assert main(["check", "mine.py", "track=toy.py", "model.width=8"]) == 0
    assert f"It trains unlike rnn_small in {kind}:" in capsys.readouterr().out


def test_a_misspelt_hook_is_refused_at_its_line(capsys):
    write_model(options="augmentation=print")
    assert main(["check", "mine.py", "track=toy.py"]) == 2
    error = capsys.readouterr().err
    assert "mine.py:7:" in error
    assert "The hooks are" in error


def test_new_never_overwrites(capsys):
    assert main(["new", "toy"]) == 2
    assert "exists already" in capsys.readouterr().err
    assert Path("toy.py").read_text() == TRACKS


@pytest.mark.parametrize("name", ["<script>", "[bold] {x} é", 'a", claim="b', "2-layers"])
def test_a_name_stays_text(name):
    assert main(["new", name]) == 0
    call = ast.parse(Path(f"{name}.py").read_text(encoding="utf-8")).body[-1].value
    assert [word.value.value for word in call.keywords if word.arg == "name"] == [name]


@pytest.mark.parametrize("name", ["", ".py", "models/", "a\nb", "jax", "random", "toy.py/a", "x" * 300])
def test_an_unusable_name_writes_nothing(name, folder):
    assert main(["new", name]) == 2
    assert [path.name for path in folder.iterdir()] == ["toy.py"]


def test_new_and_guide_start_without_jax():
    code = "import sys; from bench.cli.main import main; main(['guide']); main(['new', 'a']); "
    done = subprocess.run(
        [sys.executable, "-c", code + "sys.exit('jax' in sys.modules)"],
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        check=True,
    )
    assert done.stdout.startswith((ROOT / "bench/guide.md").read_text())
    assert Path("a.py").is_file()


@pytest.mark.parametrize(
    ("output", "options", "expected"),
    [
        ("np.tanh(x @ params)", "", ["mine.py:5: return np.tanh", "Use jax.numpy"]),
        ("x if x.sum() else -x", "", ["mine.py:5", "jnp.where"]),
        ("(x @ params)[1:]", "", ["any width", "mine.py:3"]),
        ("x @ params +", "", ["SyntaxError", "mine.py:5: return x @ params +"]),
        ("x @ params", "grid={'widht': [4]}", ["Did you mean 'width'", "mine.py:7"]),
    ],
)
def test_a_failed_check_points_at_the_line(output, options, expected, capsys):
    write_model(output=output, options=options)
    assert main(["check", "mine.py", "track=toy.py"]) == 2
    said = "".join(capsys.readouterr())
    assert [words for words in expected if words not in said] == []


def test_check_finds_what_a_run_would_meet_late(capsys):
    write_model(
        output="(x @ params).reshape(len(x), -1, 2).sum(-1)",
        options="grid={'width': [7, 8]}, identities=lambda: {'fine': True, 'wrong': 1 > 2}, "
        "signatures=[bench.Signature('mine', lambda probe: probe.intermediates('gate'))]",
    )
    assert main(["check", "mine.py", "track=toy.py", "--json"]) == 2
    failed = {
        c["name"]: c["message"] for c in json.loads(capsys.readouterr().out)["clauses"] if not c["passed"]
    }
    assert list(failed) == ["settings", "signatures", "identities"]
    assert failed["settings"].startswith("With width=7")
    assert "no intermediate named 'gate'" in failed["signatures"]
    assert "mine.py:7" in failed["signatures"]
    assert failed["identities"].endswith(": wrong.")


@pytest.mark.slow
@pytest.mark.parametrize(("every_position", "status", "mark"), [(False, 0, "note"), (True, 2, "FAIL")])
def test_reading_the_future_closes_only_some_tracks(every_position, status, mark, capsys):
    write_model(output="(x - x.mean(0)) @ params")
    assert main(["check", "mine.py", "track=toy.py", f"track.every_position={every_position}"]) == status
    said = capsys.readouterr().out
    assert f"{mark}  causality" in said
    assert "series with free_run=true" in said


def test_a_file_named_without_its_ending_is_pointed_out(capsys):
    write_model("models/mine.py")
    assert main(["check", "mine"]) == 2
    assert "idea=models/mine.py" in capsys.readouterr().err


def test_a_path_in_a_config_counts_from_the_working_folder_and_then_from_the_config(folder, capsys):
    def chosen():
        assert main(["--config-dir", "project/conf", "+idea=wide", "track=toy.py", "--cfg", "--json"]) == 0
        return json.loads(capsys.readouterr().out)["idea"]

    Path("project/conf/idea").mkdir(parents=True)
    Path("project/conf/idea/wide.yaml").write_text("name: mine.py\nwidth: 12\n")
    for place in ("project", "project/conf", "project/conf/idea"):
        write_model(f"{place}/mine.py")
        assert chosen() == {"name": str(folder / place / "mine.py"), "width": 12}
    write_model()
    assert chosen() == {"name": "mine.py", "width": 12}
