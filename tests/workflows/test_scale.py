import itertools
import json
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest

import bench
from bench.cli.main import main
from bench.experiment.backends.jax.request import make_plan
from bench.report.document import html
from bench.training.resumable import ResumableTraining
from bench.workflows.scale import cost as costs
from bench.workflows.scale import study
from bench.workflows.scale.description import describe
from bench.workflows.scale.lead import lead_of
from bench.workflows.scale.rates import sensitivity_of
from bench.workflows.scale.record import Cost, Measured, Obstacle, Point, PointScore, Scaling, StudyProvenance
from bench.workflows.scale.request import request_for
from tests.report.support import HOSTILE
from tests.support import LINEAR, SETTING, TOY

FILES = {
    "task": """
import jax, jax.numpy as jnp
from dataclasses import replace
from bench.core.track import Batch
from tests.support import TOY

def track(length=3):
    def generate(key, split, count):
        x = jax.random.uniform(key, (count, length, 2), minval=-2, maxval=2)
        return Batch(x, x[:, -1, 1:] ** 2, jnp.ones(count))
    return replace(TOY, generate=generate)
""",
    "plain": "from tests.support import LINEAR as idea",
    "pairs": """
import bench, jax.numpy as jnp
from tests.support import layer

def build(width=8):
    if width == 7:
        raise ValueError("7 is no width")
    inner = layer(width)
    def apply(params, x):
        y = inner.apply(params, x)
        return y + jnp.tanh(y @ y.T) @ y / len(x) ** 2
    return bench.Model(inner.init, apply)

idea = bench.Idea(build, name="pairs")
""",
}
ARMS = ["+idea=pairs.py", "model=plain.py", "track=task.py"]
SHORT = [
    "protocol.trials=1",
    "protocol.tuning_seeds=1",
    "protocol.finalists=1",
    "sweep.lr=[0.05]",
    "match=none",
]


@pytest.fixture(autouse=True)
def with_the_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(f"{name}.py").write_text(text)


def cost_of(step_s, memory_bytes, data_bytes):
    return Cost(
        params=1, flops=1, step_s=step_s, step_cpu_s=1.0, memory_bytes=memory_bytes, data_bytes=data_bytes
    )


def saved(folder="out"):
    return json.loads(Path(folder, "scaling.json").read_text())


@pytest.mark.slow
def test_each_point_is_an_ordinary_run_and_a_failed_one_stops_no_other(capsys):
    arms = ["+idea=pairs.py", "model=pairs.py", "model.lr=1e-4", "track=task.py"]  # compiled once
    assert main(["scale", *arms, "--over", "width", "--values", "12", "7", *SHORT, "out=out", "--json"]) == 1
    record = saved()
    assert json.loads(capsys.readouterr().out) == {**record, "out": "out"}
    failed, done = record["points"]
    assert (failed["value"], failed["status"], done["status"]) == (7, "failed", "done")
    assert "7 is no width" in failed["obstacles"][0]["message"]
    report = bench.load(Path("out", done["report"])).to_dict()
    for role, arm in done["arms"].items():
        assert arm["score"]["per_seed"] == report[role]["per_seed"]
        assert arm["cost"]["params"] == 3 * 12 + 12 + 1
    assert done["p_holm"] == 2 * report["comparison"]["p_value"] < 1
    assert 'href="width%3D12/report.html"' in Path("out/scaling.html").read_text()


@pytest.mark.slow
def test_an_arm_that_cannot_fit_is_refused_before_any_step_and_the_other_goes_on(monkeypatch, capsys):
    monkeypatch.setenv("BENCH_MEMORY_GB", "0.1")
    timed, measure = [], costs._timed
    monkeypatch.setattr(costs, "_timed", lambda *call: timed.append(1) or measure(*call))
    monkeypatch.setattr(ResumableTraining, "finish", None)  # by which every training, stored or new, begins
    assert main(["scale", *ARMS, "--over=length", "--values=2048", "--cost-only", "out=out"]) == 1
    (point,) = saved()["points"]
    (obstacle,) = point["obstacles"]
    assert (point["status"], point["report"], point["arms"]["idea"]["cost"], len(timed)) == (
        "refused",
        None,
        None,
        1,
    )
    assert obstacle["needed_bytes"] > 16 * 2048**2 * 4  # one batch of the pairwise products
    assert re.search(
        r"needs about \d+ MB.*Lower protocol.batch_size", " ".join(capsys.readouterr().out.split())
    )
    cost = point["arms"]["baseline"]["cost"]
    assert cost["memory_bytes"] > cost["data_bytes"] == 128 * (2048 * 2 + 1 + 1) * 4


@pytest.mark.slow
def test_a_refused_run_gives_one_estimate_which_is_for_all_its_seeds():
    assert main(["scale", *ARMS, "--over=n_train", "--values=2000000000", "out=out"]) == 2
    (obstacle,) = saved()["points"][0]["obstacles"]
    assert obstacle["needed_bytes"] == 8 * (2 * 10**9 + 2 * 128) * (3 * 2 + 1 + 1) * 4


@pytest.mark.slow
def test_a_time_is_that_of_steps_taken_now(monkeypatch):
    plan = make_plan(LINEAR, TOY, baseline=LINEAR, protocol={"epochs": 1, "n_train": 64})
    for tick in (1e-3, 3e-3):  # of the clock, during a chunk, which soon holds all 4 steps
        walls, cpus = itertools.count(0, tick), itertools.count(0, 2 * tick)
        monkeypatch.setattr(
            costs, "time", SimpleNamespace(perf_counter=walls.__next__, process_time=cpus.__next__)
        )
        cost = costs.cost_of(plan, LINEAR, SETTING)
        assert (cost.step_s, cost.step_cpu_s) == pytest.approx((tick / 4, tick / 2))


@pytest.mark.slow
def test_an_interruption_keeps_the_finished_points_and_only_the_same_study_may_replace_them(monkeypatch):
    def cost(plan, idea, setting):
        if plan.backend.budget.n_train == stop:
            raise KeyboardInterrupt
        return cost_of(1.0, 1, 0)

    monkeypatch.setattr(study, "cost_of", cost)
    command, stop = ["scale", *ARMS, "--over", "n_train", "--cost-only", "out=out", "--values"], 64
    assert main([*command, "32,64"]) == 130
    before = saved()
    assert [(point["status"], point["steps"]) for point in before["points"]] == [
        ("done", 24),
        ("pending", 48),
    ]
    assert "Not measured yet: n_train 64" in Path("out/scaling.html").read_text()
    assert (main([*command, "32,48"]), saved()) == (2, before)
    stop = None
    assert main([*shlex.split(before["provenance"]["command"])[1:], "out=out"]) == 0


@pytest.mark.slow
def test_a_study_of_built_ins_goes_on_in_its_folder_after_an_upgrade(monkeypatch):
    monkeypatch.setattr(study, "cost_of", lambda *_: cost_of(1.0, 1, 0))
    command = ["scale", "+idea=mlp", "model=mlp", "--over", "n_train", "--cost-only", "out=out", "--values"]
    assert main([*command, "32"]) == 0
    older = saved()
    older["provenance"] |= {"study": "0123", "versions": {"pairedbench": "0.1.0"}}
    Path("out/scaling.json").write_text(json.dumps(older))
    assert (main([*command, "48"]), main([*command, "32"])) == (2, 0)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--over length", "Say what to vary"),
        ("--over depth --values 2", "Unknown hyperparameter"),
        ("--over length --values 1,024", "whole numbers above 0"),
        ("--over length --values 2.5", "whole numbers above 0"),
        ("--over lr judge=steps", "target="),
        ("--over length --values 8,8", "8 twice"),
        ("--over length --values 8 track.length=4", "leave out track.length"),
        ("--over width --values 8 sweep.idea.width=[4,8]", "leave out sweep.idea.width"),
        ("--over epochs --values 8 protocol.epochs=4", "leave out protocol.epochs"),
        ("--over length --values 8,9000 track=sequence", "At length 9000"),
        ("--over length --values 8 suite=physics", "no suite"),
        ("--over length --values 8 -m", "neither -m"),
        ("--over length --values 8 out=.", "not empty"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(words, message, capsys):
    assert main(["scale", "+idea=mlp", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().glob("[rs]*"))


def test_the_length_of_a_series_is_its_window():
    Path("a.csv").write_text("y\n" + "\n".join(str(row * row % 97) for row in range(200)))
    config = {"idea": {"name": "mlp"}, "track": {"name": "series", "path": "a.csv", "target": "y"}}
    assert request_for(config, "length", [5], True).first.backend.track.data["window"] == 5


def a_study(name):
    def point(value):
        arms = {
            role: Measured(
                score=PointScore(mean=1.0, std=0.0, per_seed=[1.0]),
                cost=cost_of(value**power, 50 + value, 50),
            )
            for role, power in (("baseline", 2), ("idea", 1))
        }
        return Point(value=value, steps=1, status="done", arms=arms)

    refused = Point(value=64, steps=1, status="refused", obstacles=[Obstacle(status="refused", message=name)])
    return Scaling(
        over="length",
        cost_only=False,
        track=name,
        metric=name,
        metric_direction="lower is better",
        names={"baseline": "slow", "idea": name},
        batch_size=1,
        points=[point(3).replace(value=1), point(4), point(16), refused],
        provenance=StudyProvenance(
            study="", command=name, track_version=1, versions={}, device={"kind": name}, precision={}
        ),
    )


def test_growth_is_the_power_between_the_last_two_measured_points():
    assert {row.label: row.text for row in describe(a_study("fast")).blocks[1].items[:2]} == {
        "slow": "From 4 to 16: training time grows as length^2.0, memory without data as length^1.0.",
        "fast": "From 4 to 16: training time grows as length^1.0, memory without data as length^1.0.",
    }


def test_the_page_draws_the_measured_points_and_keeps_names_as_text():
    document = html.write(describe(a_study(HOSTILE)))
    assert len(re.findall('<circle class="pb-idea"', document)) == 3 * 5
    assert not re.search(r"<script|<img|\b(None|nan)\b", document)


def test_over_epochs_no_cost_of_a_step_is_drawn():
    document = html.write(describe(a_study(HOSTILE).replace(over="epochs")))
    assert "Seconds per training" in document
    assert "Milliseconds per step" not in document


JITTER = [0.01, -0.02, 0.03, -0.01, 0.02, -0.03, 0.005, -0.005]


@pytest.mark.parametrize(
    ("first", "last", "trend", "leader"),
    [
        ((0.2, "helps"), (0.4, "helps"), "grows", "idea"),
        ((0.2, "helps"), (0.199, "helps"), "holds", "idea"),
        ((0.2, "helps"), (0.1, "helps"), "fades", "idea"),
        ((0.2, "helps"), (0.199, "inconclusive"), "fades", "idea"),
        ((0.2, "helps"), (0.201, "inconclusive"), "holds", "idea"),  # more noise is no smaller lead
        ((0.2, "helps"), (-0.2, "harms"), "fades", "idea"),
        ((0.0, "inconclusive"), (0.2, "helps"), "grows", "idea"),
        ((-0.3, "harms"), (-0.1, "harms"), "fades", "baseline"),
        ((0.0, "inconclusive"), (0.01, "inconclusive"), "none", None),
    ],
)
def test_a_lead_grows_holds_or_fades(first, last, trend, leader):
    def point(value, lead, verdict, jitter):
        scores = {"baseline": [0.5] * 8, "idea": [0.5 + lead + each for each in jitter]}
        arms = {
            role: Measured(score=PointScore(mean=0.5, std=0.0, per_seed=own)) for role, own in scores.items()
        }
        return Point(value=value, steps=1, practical_verdict=verdict, arms=arms)

    points = [point(1, *first, JITTER), point(5, *last, JITTER[::-1]), Point(value=9, steps=1)]
    lead, sign = lead_of(points, higher_is_better=True), -1 if leader == "baseline" else 1
    assert (lead.trend, lead.leader, lead.values) == (trend, leader, (1, 5))
    assert lead.gains == pytest.approx((sign * first[0], sign * last[0]))
    assert lead_of(points[1:], higher_is_better=True) is None


@pytest.mark.slow
def test_over_epochs_the_summary_says_what_becomes_of_the_lead(capsys):
    assert main(["scale", *ARMS, "--over", "epochs", "--values", "2,12", *SHORT, "out=out"]) == 0
    assert [point["steps"] for point in saved()["points"]] == [2 * 8, 12 * 8]
    # A linear model starts faster, and then cannot fit a square.
    assert (saved()["lead"]["trend"], saved()["lead"]["leader"]) == ("fades", "baseline")
    assert "The lead of linear fades, and the other arm ends ahead." in capsys.readouterr().out


def at_rates(baseline, idea, diverged=()):
    """Each arm has a row of seeds' scores for each rate."""

    def arm(row, diverged):
        return Measured(
            score=PointScore(mean=0.0, std=0.0, per_seed=list(map(float, row)), diverged=diverged)
        )

    return [
        Point(
            value=10.0**-at,
            steps=1,
            trivial=5.0,
            arms={"baseline": arm(theirs, []), "idea": arm(ours, list(diverged) * at)},
        )
        for at, (theirs, ours) in enumerate(zip(baseline, idea, strict=True))
    ]


def test_sensitivity_is_the_mean_shortfall_from_a_seeds_best_capped_at_the_trivial_score():
    found = sensitivity_of(at_rates([[1] * 8, [900] * 8], [[2] * 8, [3] * 8]), higher_is_better=False)
    assert (found.shortfall, found.best) == ({"baseline": 2, "idea": 0.5}, {"baseline": 1, "idea": 2})
    assert (found.steadier, found.p_value) == ("idea", 2 / 256)
    failing = sensitivity_of(at_rates([[1] * 8, [2] * 8], [[1] * 8] * 2, diverged=range(8)), False)
    assert (failing.steadier, failing.shortfall["idea"]) == ("baseline", 2)
    assert sensitivity_of(at_rates([[9] * 8, [6] * 8], [[9] * 8, [6] * 8]), True).steadier is None


@pytest.mark.slow
def test_over_the_rate_both_arms_take_each_value_and_the_summary_tests_their_sensitivity(capsys):
    settings = ["sweep.weight_decay=[0]", "match=none", "out=out"]
    assert main(["scale", *ARMS, "--over", "lr", "--values", "1e-3,0.1", *settings]) == 0
    assert "sensitive to the rate" in capsys.readouterr().out
    content = json.loads(Path("out/scaling.json").read_text())
    assert [[arm["setting"]["lr"] for arm in point["arms"].values()] for point in content["points"]] == [
        [0.001, 0.001],
        [0.1, 0.1],
    ]
    assert all("not_tuned" in point["warnings"] for point in content["points"])
    assert content["sensitivity"]["best"]["idea"] <= content["points"][1]["arms"]["idea"]["score"]["mean"]
    assert "learning rate" in Path("out/scaling.html").read_text()


def test_over_width_the_summary_says_how_the_best_rate_moves():
    def point(width):
        arms = {"baseline": Measured(rates=[0.32 / width] * 8), "idea": Measured(rates=[0.01] * 8)}
        return Point(value=width, steps=1, status="done", arms=arms)

    document = describe(a_study("mup").replace(over="width", points=[point(16), point(64)]))
    slow, steady = (row.text for row in document.blocks[1].items if row.label == "Best rate")
    assert "0.25 times" in slow and " 1 times" in steady and "Best learning rate" in html.write(document)
