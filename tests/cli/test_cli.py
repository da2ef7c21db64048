import json
import os
import shlex
import signal
import subprocess
import sys
import time

import pytest

from bench.cli.main import main
from bench.experiment import steps as entry
from bench.experiment.command import command_for
from bench.training.trainer import Trainer
from tests.support import ROOT

TOY = """
from tests.support import TOY as track, LINEAR as idea
"""
IDEA = """
import bench
from tests.support import layer
print("loading")
idea = bench.Idea(layer, name="mine")
"""
QUICK = ["track=toy.py", "model=toy.py", "protocol=quick"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "toy.py").write_text(TOY)
    (tmp_path / "mine.py").write_text(IDEA)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.fixture
def config(capsys):
    def resolved(*words):
        assert main([*words, "--cfg", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return resolved


def python(*words, **options):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, check=False, **options)


def test_groups_and_their_values_compose(config):
    plus = config(
        "+idea=symplectic", "idea.step=2e-1", "model.width=32", "protocol=quick", "+track.damping=0"
    )
    assert plus == config(
        "track.damping=0", "protocol=quick", "idea=symplectic", "model.width=32", "idea.step=0.2"
    )
    assert plus["idea"] == {"name": "symplectic", "step": 0.2}
    assert plus["model"] == {"name": "rnn_small", "width": 32}
    assert plus["track"] == {"name": "dynamics", "damping": 0}
    assert (plus["protocol"]["smoke"], plus["seeds"]) == (True, list(range(8)))


def test_the_user_s_config_folder_adds_options_and_beats_the_built_in_ones(config, folder):
    options = {
        "sweep/mine.yaml": "lr: [1e-3, 2e-3]\nidea: {step: {low: 0.1, high: 1.0}}",
        "protocol/quick.yaml": "trials: 3",
        "idea/long.yaml": "name: symplectic\nsubsteps: 4",
    }
    for name, text in options.items():
        (folder / "conf" / name).parent.mkdir(parents=True)
        (folder / "conf" / name).write_text(text)
    resolved = config("--config-dir", "conf", "idea=long", "sweep=mine", "protocol=quick")
    assert resolved["idea"] == {"name": "symplectic", "substeps": 4}
    assert resolved["sweep"]["lr"] == [0.001, 0.002]
    assert resolved["sweep"]["idea"] == {"step": {"low": 0.1, "high": 1.0, "log": False}}
    assert resolved["protocol"]["trials"] == 3


@pytest.mark.parametrize(
    "words",
    [
        ["idea=symplectic"],
        ["idea=symplectic", "protocol=v1", "seeds=[3,1]", "idea.integrator=euler", "match=all", "margin=0.1"],
        [
            "idea=symplectic",
            "sweep=quasi_random",
            "sweep.idea.step=[0.1,0.2]",
            "protocol.clip=null",
            "seeds=auto",
        ],
        [
            "idea=rnn_small",
            "protocol.name='it\\'s \"5\", é\\\\'",
            "protocol.trials=3",
            "seeds=16",
            "track.torque=1e-7",
        ],
    ],
)
def test_the_recorded_command_gives_the_same_config(config, words):
    resolved = config(*words)
    assert config(*shlex.split(command_for(resolved))[1:]) == resolved


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("+idea=symplectc", "Did you mean 'symplectic'"),
        ("idea=symplectic track=dynamic", "Did you mean 'dynamics'"),
        ("idea=symplectic model=rnn_smal", "Did you mean 'rnn_small'"),
        ("idea=symplectic protocol=quik", "Did you mean 'quick'"),
        ("+ideas=symplectic", "Did you mean 'idea'"),
        ("idea=symplectic idea.stepp=1", "Did you mean 'step'"),
        ("idea=symplectic track.dampng=1", "Did you mean 'track.damping'"),
        ("idea=symplectic +protocol.epoch=1", "Did you mean 'protocol.epochs'"),
        ("idea=symplectic sweep.idea.stepp=[1]", "Did you mean 'step'"),
        ("idea=symplectic epochs=3", "protocol.epochs"),
        ("idea=symplectic match=parms", "Did you mean 'params'"),
        ("idea=symplectic seeds=[0,0,1,1]", "Duplicate seeds: 0, 1"),
        ("idea=symplectic seeds=0,0,1,1", "Duplicate seeds: 0, 1"),
        ("idea=symplectic seeds=0", "at least 1, not 0"),
        ("idea=symplectic protocol.tuning_seeds=4 seeds=[1000000]", "kept for tuning"),
        ("idea=symplectic seeds=[0,1", "Cannot read"),
        (
            "idea=symplectic protocol.n_train=-5",
            "protocol.n_train must be a whole number of at least 1, not -5",
        ),
        ("idea=symplectic model.width=-1", "at least 1, not -1"),
        ("idea=symplectic track.length=0", "track.length"),
        ("idea=symplectic idea.substeps=-1", "substeps must be"),
        ("idea=symplectic out=toy.py/run", "toy.py is not a folder"),
        (f"idea=symplectic out={'x' * 300}", "Cannot write"),
        ("idea=symplectic idea=rnn_small", "given twice"),
        ("idea=symplectic,rnn_small", "Add -m"),
        ("-m idea=rnn_small,symplectic idea.step=1", "hyperparameter of rnn_small"),
        ("idea=rnn_small ablate=true", "declares none"),
        ("-m idea=symplectic seeds=range(0,0)", "gives no values"),
        ("idea=symplectic --config-dir ~nobody-at-all", "needs a folder"),
        ("idea=absent.py", "no such Python file"),
        ("track=dynamics", "which idea"),
        ("idea=symplectic --jsno", "Did you mean '--json'"),
        ("lsit", "Did you mean 'list'"),
    ],
)
def test_bad_input_exits_2_before_any_training(words, message, capsys, monkeypatch, folder):
    monkeypatch.setattr(Trainer, "train", lambda *given, **options: pytest.fail("training began"))
    assert main(words.split()) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert (printed.out, printed.err.count("Error:")) == ("", 1)
    assert sorted(path.name for path in folder.iterdir()) == ["mine.py", "toy.py"]


@pytest.mark.parametrize(
    ("words", "status", "shown"),
    [
        (["--help"], 0, "protocol=quick"),
        (["list"], 0, "symplectic"),
        (["+idea=x"], 2, ""),
        (["idea=symplectic", "track=x"], 2, ""),
    ],
)
def test_what_trains_nothing_starts_without_jax(words, status, shown):
    result = python("-X", "importtime", "-m", "bench", *words)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert (result.returncode, "bench.core.errors" in imported, "jax" in imported) == (status, True, False)
    assert shown in result.stdout


@pytest.mark.slow
def test_two_processes_give_the_same_scores_and_one_needs_no_hydra(folder):
    command = python(
        "-m",
        "bench",
        "+idea=mine.py",
        *QUICK,
        "out=é [1],a=b",
        "--json",
        "cache=false",
        env={**os.environ, "PYTHONHASHSEED": "1"},
    )
    script = (
        "import sys; sys.modules['hydra'] = sys.modules['omegaconf'] = None\n"
        "import bench; bench.run('mine.py', 'toy.py', baseline='toy.py', protocol='quick').save('second')"
    )
    assert python("-c", script, env={**os.environ, "PYTHONHASHSEED": "2"}).returncode == 0
    first, second = json.loads(command.stdout), json.loads((folder / "second/bench_report.json").read_text())
    assert first == json.loads((folder / "é [1],a=b/bench_report.json").read_text())
    assert first["provenance"]["experiment"] == second["provenance"]["experiment"]
    for arm in ("baseline", "idea"):
        assert (first[arm]["per_seed"], first[arm]["sweep"]) == (
            second[arm]["per_seed"],
            second[arm]["sweep"],
        )


@pytest.mark.slow
def test_a_folder_takes_its_experiment_again_and_refuses_any_other(folder, capsys, monkeypatch):
    words = ["idea=mine.py", *QUICK, "out=run"]
    assert main(words) == main(words) == 0
    assert "mine" in capsys.readouterr().out
    saved = (folder / "run/bench_report.json").read_bytes()
    monkeypatch.setattr(Trainer, "train", lambda *given, **options: pytest.fail("training began"))
    assert main([*words, "seeds=9"]) == 2
    (folder / "mine.py").write_text(
        IDEA.replace('name="mine"', 'name="mine", aux_loss=lambda params, _: params.sum()')
    )
    assert main(words) == 2
    assert capsys.readouterr().err.count("different experiment") == 2
    assert (folder / "run/bench_report.json").read_bytes() == saved


@pytest.mark.slow
def test_a_result_is_kept_when_its_folder_is_taken_meanwhile(folder, monkeypatch):
    execute = entry.execute
    monkeypatch.setattr(entry, "execute", lambda *a, **k: ((folder / "run").touch(), execute(*a, **k))[1])
    assert main(["idea=mine.py", *QUICK, "out=run"]) == 1
    assert len(list(folder.glob("runs/mine-toy-*/bench_report.json"))) == 1


@pytest.mark.slow
def test_results_are_saved_when_the_reader_of_the_output_has_gone(folder):
    words = [sys.executable, "-m", "bench", "-m", "idea=toy.py", *QUICK, "seeds=6,8", "out=all"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.close()
        assert "Traceback" not in process.stderr.read()
    assert len(list(folder.glob("all/**/verdict.json"))) == 2


@pytest.mark.slow
def test_a_sweep_writes_a_folder_for_each_run_and_outlives_a_failure(folder, capsys):
    (folder / "broken.py").write_text("import bench\nidea = bench.Idea(lambda: 1 / 0)")
    assert main(["-m", "+idea=broken.py,mine.py", *QUICK, "seeds=6,8", "out=all", "--json"]) == 1
    runs = json.loads(capsys.readouterr().out)["runs"]
    assert ["ZeroDivisionError" in (each["error"] or "") for each in runs] == [True, True, False, False]
    assert [each["report"]["n_seeds"] for each in runs[2:]] == [6, 8]
    assert [each["p_holm"] for each in runs] == [None, None, 3 * 4 / 2**6, 4 * 10 / 2**8]  # failures count
    saved = sorted(path.parent.relative_to(folder).as_posix() for path in folder.glob("all/**/verdict.json"))
    assert saved == ["all/mine/toy/seeds=6", "all/mine/toy/seeds=8"]


@pytest.mark.skipif(os.name != "posix", reason="signals")
@pytest.mark.slow
@pytest.mark.parametrize(
    ("sign", "status", "batch"), [(signal.SIGINT, 130, []), (signal.SIGTERM, 143, ["timeout=1000"])]
)
def test_an_interrupt_leaves_a_checkpoint_and_no_report(folder, monkeypatch, capsys, sign, status, batch):
    monkeypatch.setenv("BENCH_CACHE_DIR", str(folder / "cache"))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or a background job's child would ignore it
    words = [sys.executable, "-m", "bench", "idea=mine.py", *QUICK, "protocol.epochs=200000", *batch]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        assert any("range" in line for line in process.stderr)
        while not list(folder.glob("cache/results*/.locks/*")):
            time.sleep(0.1)
        time.sleep(3)  # the first chunk takes milliseconds
        process.send_signal(sign)
        assert "Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == status
    assert not list(folder.glob("runs/*"))
    assert main(["cache", "--json"]) == 0
    assert [each["checkpoints"] for each in json.loads(capsys.readouterr().out)["lanes"]] == [8]
