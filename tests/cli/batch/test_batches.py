import json
import shlex
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hydra import compose

import bench
from bench.cli.arguments import parse
from bench.cli.batch import launchers
from bench.cli.config import hydra_started
from bench.cli.main import main
from bench.cli.tasks import request_of
from bench.experiment.backends.jax.request import plan_of
from tests.support import ROOT

QUICK = ["track=toy.py", "model=toy.py", "protocol=quick"]


def places(*words):
    return {task.place.as_posix(): task for task in request_of(parse(list(words))).tasks}


@pytest.mark.slow
def test_a_screen_outlives_a_broken_file_and_goes_on_once_it_is_mended(folder, capfd):
    (folder / "ideas/broken.py").write_text("def (")
    (folder / "ideas/_helper.py").write_text("raise SystemExit")
    assert main(["+idea=ideas", *QUICK, "out=all"]) == 1
    shown = capfd.readouterr().out
    assert "1 report and 1 failure" in shown
    assert "SyntaxError" in shown
    assert json.loads((folder / "all/broken/toy/failure.json").read_text())["reason"] == "import"

    (folder / "ideas/broken.py").write_text("from tests.support import CURVED as idea")
    assert main(["+idea=ideas", *QUICK, "out=all", "--json"]) == 0
    runs = json.loads(capfd.readouterr().out)["runs"]
    assert [(run["out"], run["report"]["timing"]["steps"]) for run in runs] == [
        ("all/broken/toy", 0),
        ("all/good/toy", 0),
    ]
    assert not list(folder.glob("all/**/failure.json"))


def printed_by(*words, program=("-m", "bench")):
    """In a process of its own, since a launcher sets up logging anew, which closes pytest's streams."""
    return subprocess.run([sys.executable, *program, *words], stdout=subprocess.PIPE, check=True).stdout


@pytest.mark.slow
def test_a_suite_runs_through_a_launcher(folder):
    (folder / "other.py").write_text((folder / "toy.py").read_text())
    words = ["+idea=ideas/good.py", "suite.tracks=[toy.py,other.py]", *QUICK[1:], "out=é, 'a'", "--json"]
    printed = printed_by(*words, "hydra/launcher=submitit_local")
    suite = bench.load_suite("é, 'a'")
    assert json.loads(printed) == suite.to_dict()
    assert [report.to_dict()["n_seeds"] for report in suite.reports.values()] == [16, 16]
    assert len(list(folder.glob("é, 'a'/.launcher/.submitit/*/*_result.pkl"))) == 2
    assert places(*shlex.split(suite.to_dict()["command"])[1:]).keys() == {"toy", "other"}


@pytest.mark.slow
def test_a_job_that_the_launcher_loses_is_one_failure(folder):
    launched = "next(p for p in psutil.Process().parents() if 'submitit.core._submit' in p.cmdline())"
    (folder / "ideas/fatal.py").write_text(f"import psutil, time\n{launched}.kill()\ntime.sleep(60)")
    # submitit would wait half a minute for the lost job's result to appear.
    impatient = "import submitit; submitit.Job._results_timeout_s = 1; import bench.__main__"
    with pytest.raises(subprocess.CalledProcessError) as ended:
        printed_by(
            "+idea=ideas", *QUICK, "out=all", "hydra/launcher=submitit_local", program=("-c", impatient)
        )
    assert b"1 report and 1 failure" in ended.value.stdout
    assert json.loads((folder / "all/fatal/toy/failure.json").read_text())["reason"] == "crash"


@pytest.mark.slow
def test_a_sweep_runs_through_joblib(folder):
    with (folder / "ideas/good.py").open("a") as file:
        file.write("\nimport os\nassert os.environ['JAX_PLATFORMS'] == 'cpu'")
    printed_by("-m", "+idea=ideas", *QUICK, "seeds=6,8", "out=all", "hydra/launcher=parallel")
    assert len(list(folder.glob("all/good/toy/seeds=*/verdict.json"))) == 2


def test_each_run_has_its_place_and_its_config():
    swept = places("-m", "+idea=ideas,mealy", "suite=physics", "seeds=8,12", "track.size=paper")
    assert len(swept) == 2 * 3 * 2
    task = swept["good/seeds=12/rollout"]
    assert (task.config["track"], task.config["seeds"]) == ({"name": "rollout", "size": "paper"}, 12)
    assert task.suite.place.as_posix() == "good/seeds=12"
    assert list(places("+idea=ideas/")) == ["good/dynamics"]


def test_a_suite_takes_its_tracks_and_seeds_from_the_user_s_configs(folder):
    (folder / "conf/track").mkdir(parents=True)
    (folder / "conf/track/dynamics.yaml").write_text("{name: dynamics, damping: 0, torque: 0, length: 2}")
    (folder / "conf/track/easy.yaml").write_text("{name: parity, length: 4}")
    (folder / "conf/suite").mkdir()
    (folder / "conf/suite/mine.yaml").write_text("tracks: [easy, {name: dynamics, torque: 1, length: 3}]")
    words = ["--config-dir", "conf", "+idea=mealy", "suite=mine", "track.length=5"]
    assert {
        place: (task.config["track"], task.config["seeds"]) for place, task in places(*words).items()
    } == {
        "easy": ({"name": "parity", "length": 5}, 16),
        "dynamics": ({"name": "dynamics", "damping": 0, "torque": 1, "length": 5}, 16),
    }
    root = (ROOT / "conf/pairedbench.yaml").read_text().replace("seeds: null", "seeds: 32")
    (folder / "conf/pairedbench.yaml").write_text(root)
    assert places(*words)["easy"].config["seeds"] == 32


@pytest.mark.slow
def test_every_track_of_the_suite_all_has_a_paper_size():
    def examples(size):
        tasks = places("+idea=mealy", "suite=all", f"track.size={size}").values()
        return np.array(
            [(budget := plan_of(task.config).backend.budget).epochs * budget.n_train for task in tasks]
        )

    assert (examples("paper") > examples("small")).all()


@pytest.mark.slow
def test_a_screen_on_a_suite_gives_each_verdict_and_an_edit_loses_none(folder, capfd):
    words = ["+idea=ideas", "suite.tracks=[toy.py]", *QUICK[1:], "seeds=8", "out=all"]
    assert main([*words, "--json"]) == 0
    saved = bench.load_suite("all/good").to_dict()
    assert json.loads(capfd.readouterr().out)["suites"] == [{"out": "all/good", "report": saved}]
    (folder / "ideas/good.py").write_text("def (")
    assert main(words) == 1
    assert "gave scores for good. Not saved." in capfd.readouterr().out
    assert bench.load_suite("all/good").to_dict() == saved
    assert main([*words[:1], "suite.tracks=[dynamics]", "out=all"]) == 2
    assert "has the track toy too" in capfd.readouterr().err


@pytest.mark.parametrize("name", ["slurm", "slurm_gpu"])
def test_the_ready_configs_ask_to_be_requeued(name):
    with hydra_started(None):
        launcher = compose("launch", [f"hydra/launcher={name}"], return_hydra_config=True).hydra.launcher
    assert launcher._target_.endswith("SlurmLauncher")
    assert launcher.max_num_timeout > 0
    assert launcher.additional_parameters.requeue


@pytest.mark.parametrize(
    ("words", "given", "expected"),
    [
        (["hydra/launcher=slurm_gpu"], "", "cuda"),
        (["hydra/launcher=slurm_gpu"], "rocm", None),
        (["hydra/launcher=slurm", "hydra.launcher.gres=gpu:a100:1"], "cpu", "cuda"),
        (["hydra/launcher=submitit_local", "hydra.launcher.gpus_per_node=1"], "", "cuda"),
        (["hydra/launcher=slurm", "hydra.launcher.gpus_per_node=0"], "", None),
    ],
)
def test_a_job_for_which_a_gpu_was_asked_may_not_take_the_cpu(tmp_path, monkeypatch, words, given, expected):
    monkeypatch.setenv("JAX_PLATFORMS", given)
    with launchers._launcher(words, None, tmp_path, lambda shares_terminal: [dict]) as launcher:
        assert launcher.task_function(SimpleNamespace(job=0)).get("JAX_PLATFORMS") == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["+idea=ideas", "protocol.epoks=3"], "Did you mean 'protocol.epochs'"),
        (["+idea=ideas", "seeds=0"], "seeds must be"),
        (["+idea=ideas", "matmul=low"], "Unknown matmul"),
        (["+idea=ideas", "timeout=10m"], "timeout, in seconds, must be a number"),
        (["+idea=ideas", "hydra/launcher=slurmm"], "submitit_slurm"),
        (["+idea=ideas", "hydra/launcher=slurm", "hydra.launcher.partiton=a"], "partiton"),
        (["+idea=ideas", "distributed=true"], "one experiment over several hosts"),
        (["+idea=ideas", "hydra/launcher=slurm", "out=a%j"], "as a pattern"),
        (["+idea=empty"], "holds no idea"),
        (["+idea=mealy", "suite=physics", "track=dynamics"], "A suite has its own tracks"),
        (["+idea=mealy", "suite=physics", "track.damping=0"], "The track is double_pendulum"),
        (["scale", "idea=mealy", "sweep.idea=3", "--over", "width", "--values", "8"], "sweep.idea"),
        (["+idea=mealy", "suite=phisics"], "Did you mean 'physics'"),
        (["-m", "+idea=mealy", "timeout=1,2"], "takes one value"),
        (["check", "mealy", "suite=physics"], "no suite"),
    ],
)
def test_a_mistake_in_what_all_share_is_one_error_and_no_record(folder, capsys, words, message):
    (folder / "empty").mkdir()
    assert main(words) == 2
    assert message in capsys.readouterr().err
    assert not (folder / "runs").exists()


@pytest.mark.slow
def test_the_cache_is_shown_and_cleared(folder, capsys, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE_DIR", str(folder / "cache"))
    bench.run("ideas/good.py", "toy.py", baseline="toy.py", protocol="quick", match="none")
    next(folder.glob("cache/results*/[0-9a-f]*")).write_bytes(b"")
    (folder / "cache/mine.txt").touch()
    capsys.readouterr()
    assert main(["cache", "--json"]) == 0
    shown = json.loads(capsys.readouterr().out)
    assert (shown["results"]["entries"], shown["results"]["damaged"]) == (2 * (4 * 2 + 8), 1)
    assert sum(each["finished"] for each in shown["lanes"]) == 31
    assert main(["cache"]) == main(["cache", "clear"]) == main(["cache"]) == 0
    before, _, after = " ".join(capsys.readouterr().out.split()).partition("Removed")  # lines are wrapped
    assert ("curved" in before, "0 runs (0 bytes) and 0 compiled" in after) == (True, True)
    assert (folder / "cache/mine.txt").exists()


@pytest.mark.slow
def test_a_screen_drops_what_is_clearly_behind_and_still_counts_it(folder, capfd):
    (folder / "ideas/flat.py").write_text("from tests.support import LINEAR as idea")
    (folder / "ideas/wide.py").write_text(
        "import bench; from tests.support import layer; idea = bench.Idea(layer, fixed={'width': 24})"
    )
    (folder / "ideas/good.py").rename("base.py")
    words = [
        "+idea=ideas",
        "track=toy.py",
        "model=base.py",
        "protocol=fast",
        "sweep.lr=[0.02,2.5]",
        "match=none",
    ]
    assert main([*words, "drop=true", "out=all", "--json"]) == 0
    flat, wide = json.loads(capfd.readouterr().out)["runs"]
    assert (flat["dropped"], flat["report"], wide["dropped"]) == (True, None, False)
    assert wide["p_holm"] == min(1, 2 * wide["report"]["comparison"]["p_value"])
    assert json.loads((folder / "all/flat/toy/failure.json").read_text())["reason"] == "dropped"
    assert main(["board", "all"]) == 0
    shown = capfd.readouterr().out
    assert ("dropped" in shown, "harms" in shown, "Failed" in shown) == (True, False, False)
