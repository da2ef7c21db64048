"""A loss, an augmentation, an initialisation, averaged and frozen weights, and a batch size of one's own."""

import functools
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import bench
from bench.cli import arguments
from bench.cli.config import composed
from bench.core.track import Batch
from bench.data.heads import linear_head
from bench.data.metrics import ACCURACY, cross_entropy
from bench.experiment.backends.jax.request import make_plan, plan_of
from bench.experiment.backends.jax.variants import ablated
from bench.experiment.checks.contract import check_shapes, dry_run
from bench.experiment.command import settings_for
from bench.experiment.controls.recipes import changes_of, confounders_of, recipe_control
from bench.experiment.fingerprint.identity import arm_hash, config_of
from bench.models.transformer_tiny import TransformerTiny
from bench.training import hooks, lane
from tests.support import CURVED, LINEAR, SETTING, TOY, codes, layer, run, trainer_for

PLAIN = bench.Idea(layer, name="plain")
IDLE = {
    "loss": lambda predictions, targets: (predictions - targets) ** 2,
    "augment": lambda key, x, y: (x, y),
    "init": lambda key, params: params,
    "eval_params": lambda params, state: params,
    "ema": 0.0,
}


def signs(key, split, count):
    x = jax.random.normal(key, (count, 3, 2))
    return Batch(x, (x[:, -1] > 0).sum(-1), jnp.ones(count))


LABELS = replace(TOY, name="labels", generate=signs, head=linear_head(3), loss=cross_entropy, metric=ACCURACY)


def dry(track=TOY, setting=SETTING, **changes):
    """The learner before and after 40 steps on one batch, and the diagnostics."""
    job, one_lane = dry_run.small_job(replace(PLAIN, **changes), track, setting)
    return dry_run.quickly(dry_run.train, job)(track.source, one_lane, dry_run.examples_of(track))


def plan_for(idea, baseline=PLAIN):
    return make_plan(idea, TOY, baseline=baseline, cache=False)


@pytest.mark.slow
def test_hooks_that_do_nothing_give_the_baseline_s_scores():
    idea = bench.Idea(**IDLE, fixed={"batch_size": TOY.budget.batch_size})
    content = run(idea, baseline=PLAIN).to_dict()
    assert content["idea"]["per_seed"] == content["baseline"]["per_seed"]
    assert content["changes"] == ["loss", "augment", "init", "eval_params"]


def test_a_loss_is_what_trains():
    first, last, _ = dry(loss=lambda predictions, targets: (predictions - 5) ** 2, setting={"lr": 0.1})
    x = dry_run.examples_of(TOY).x
    predictor = dry_run.small_job(PLAIN, TOY, SETTING)[0].predictor(lane.Lane(0, {}))
    assert np.abs(predictor.predict(first.weights, x)).max() < 2
    np.testing.assert_allclose(predictor.predict(last.weights, x), 5, atol=0.5)


@pytest.mark.parametrize("loss", [cross_entropy, optax.softmax_cross_entropy_with_integer_labels])
def test_labels_may_come_back_as_probabilities(loss):
    draw = np.random.default_rng(0)
    logits, soft = draw.normal(size=(4, 3)), draw.dirichlet(np.ones(3), 4)
    batch = Batch(None, jnp.array(soft), jnp.ones(4))
    losses = hooks.losses(PLAIN, {}, replace(LABELS, loss=loss), jnp.array(logits), batch, jnp.zeros(4, int))
    np.testing.assert_allclose(losses, np.log(np.exp(logits).sum(1)) - (soft * logits).sum(1), rtol=1e-5)


def test_an_augmentation_has_randomness_of_its_own_for_each_seed_and_step():
    idea = replace(PLAIN, augment=lambda key, x, y: (jax.random.normal(key, x.shape), y))
    (job, _), batch = dry_run.small_job(idea, TOY, SETTING), dry_run.examples_of(TOY)
    draws = [lane.augmented(job, lane.Lane(seed, {}), batch, step).x for seed in (0, 1) for step in (0, 1, 0)]
    assert len({float(x.sum()) for x in draws}) == 4


def test_an_initialisation_changes_the_model_s_weights_alone():
    usual, halved = (dry(init=init)[0].weights.params for init in (None, lambda key, params: params / 2))
    np.testing.assert_array_equal(halved["model"], usual["model"] / 2)
    np.testing.assert_array_equal(halved["head"]["kernel"], usual["head"]["kernel"])


def test_the_average_is_scored_and_training_does_not_see_it():
    counting = {"after_step": lambda params, step: params.at[0, 0].set(step)}
    (_, plain, losses), (_, averaged, same_losses) = dry(**counting), dry(**counting, ema=0.9)
    steps = np.arange(dry_run.STEPS)
    assert averaged.weights.params["model"][0, 0] == pytest.approx(
        np.average(steps, weights=0.9**-steps), 1e-5
    )
    np.testing.assert_allclose(same_losses, losses, rtol=1e-5)
    np.testing.assert_allclose(averaged.optimizer.params["model"], plain.weights.params["model"], rtol=1e-5)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
@pytest.mark.parametrize("decay", [0.95, 0.999])
def test_the_average_of_half_precision_weights_is_the_true_one_rounded_once(dtype, decay):
    def half():
        return bench.Model(lambda key, x: jnp.ones((2, 4), dtype), lambda params, x: x @ params)

    # They rise by the type's resolution, so a step's share in the average is far below it.
    values = 1 + float(jnp.finfo(dtype).eps) * (np.arange(dry_run.STEPS) // 4)
    table = jnp.asarray(values, dtype)
    ramp = {"after_step": lambda params, step: jnp.full_like(params, table[step]), "optimizer": optax.sgd}
    _, last, _ = dry(build=half, ema=decay, **ramp)
    expected = np.average(values, weights=decay ** -np.arange(dry_run.STEPS))
    assert last.weights.params["model"].dtype == dtype
    assert (last.weights.params["model"] == jnp.asarray(expected, dtype)).all()


def test_eval_params_gets_the_state_of_the_optimiser_as_it_was_written():
    free = {"optimizer": optax.contrib.schedule_free_sgd}
    by_hand = dry(
        **free, eval_params=lambda params, state: optax.contrib.schedule_free_eval_params(state, params)
    )
    np.testing.assert_allclose(
        by_hand[1].weights.params["model"], dry(**free)[1].weights.params["model"], 1e-5
    )


def with_table(width=8):
    def init(key, x):
        return {"dense": layer(width).init(key, x), "table": jnp.ones(width)}

    return bench.Model(init, lambda p, x: layer().apply(p["dense"], x) * jax.lax.stop_gradient(p["table"]))


def test_what_is_frozen_is_neither_updated_nor_decayed():
    shrink = {"after_step": lambda params, step: jax.tree.map(lambda leaf: 0.99 * leaf, params), "ema": 0.7}
    first, last, _ = dry(
        setting={"weight_decay": 1.0}, build=with_table, frozen=["table", "head/kernel"], **shrink
    )
    same = jax.tree.map(np.array_equal, first.weights.params, last.weights.params)
    assert same["model"] == {"dense": False, "table": True}
    assert same["head"] == {"kernel": True, "bias": False}
    with trainer_for(bench.Idea(with_table, frozen="table")) as trainer:
        assert (trainer.programs(SETTING).parameters, trainer.programs(SETTING).fixed_weights) == (24 + 9, 8)


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", [None, optax.adamw])
def test_check_names_a_parameter_that_only_decay_would_move(optimizer):
    idea = bench.Idea(with_table, optimizer=optimizer)
    checkup = bench.check(idea, TOY, baseline=LINEAR)
    assert checkup.passed
    assert "note  frozen: No gradient reaches model/table," in str(checkup)
    assert "note" not in str(bench.check(replace(idea, frozen=["table"]), TOY, baseline=LINEAR))


@pytest.mark.slow
def test_check_names_the_hooks_and_finds_an_augmentation_with_randomness_from_elsewhere():
    checkup = bench.check(bench.Idea(loss=optax.huber_loss, ema=0.9, frozen=["model"]), TOY, baseline=PLAIN)
    assert checkup.passed, checkup
    assert "loss: huber_loss; eval_params: a moving average of the weights, with ema=0.9; frozen" in str(
        checkup
    )
    noisy = bench.Idea(augment=lambda key, x, y: (x + np.random.default_rng().normal(size=x.shape), y))
    assert "FAIL  determinism" in str(bench.check(noisy, TOY, baseline=PLAIN))


def test_a_part_of_a_path_is_a_word_s_start_and_never_half_a_number():
    paths = [
        "model/Dense_1/kernel",
        "model/Dense_10/kernel",
        "model/stable",
        "encoder/table",
        "model/my_table",
    ]
    assert [path for path in paths if hooks.is_in("Dense_1", path)] == paths[:1]
    assert [path for path in paths if hooks.is_in("table", path)] == paths[3:]


@pytest.mark.parametrize(
    ("hook", "words"),
    [
        ({"loss": lambda p, y: cross_entropy(p, y).mean()}, "floats of the shape (4,)"),
        ({"loss": lambda p, y: p.argmax(-1) != y}, "not bool[4]"),
        ({"loss": lambda p: p}, "takes 1 positional argument"),
        ({"augment": lambda key, x, y: x}, "must return (x, y), not float32[4, 3, 2]"),
        ({"augment": lambda key, x, y: (x[:2], y)}, "float32[4, 3, 2], not float32[2, 3, 2]"),
        ({"augment": lambda key, x, y: (x, 0.5 * y)}, "probabilities along a new last axis"),
        ({"augment": lambda key, x, y: (x, jax.nn.one_hot(y, 5))}, "logits' shape (4, 3), not (4, 5)"),
        ({"init": lambda key, params: None}, "not None"),
        ({"init": lambda key, params: params.astype(int)}, "float32[3, 8], not int32[3, 8]"),
        ({"eval_params": lambda params, state: params["head"]}, "model, not bias, kernel"),
        ({"after_step": lambda params, step: params.T}, "not float32[8, 3]"),
        ({"aux_loss": lambda params, sown: params}, "one number"),
        ({"optimizer": lambda lr: optax.adam}, "an Optax optimiser, not a function"),
        ({"optimizer": lambda lr: optax.sm3(lr, nesterov=True)}, "unexpected keyword argument 'nesterov'"),
        ({"schedule": lambda steps: 1.0}, "a function of the step"),
    ],
)
def test_a_faulty_hook_is_refused_at_its_line(hook, words):
    ((name, function),) = hook.items()
    clause = check_shapes(replace(PLAIN, **hook), LABELS)
    assert not clause.passed
    assert clause.message.startswith(f"The {name} of plain")
    assert words in clause.message
    assert f"at {__file__}:{function.__code__.co_firstlineno}:" in clause.message


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"frozen": ["embedding"]}, "The paths are: head/bias, head/kernel, model"),
        ({"frozen": ["head", "model"]}, "nothing to train"),
        ({"frozen": [3]}, "must list parts"),
        ({"ema": 1.0}, "from 0 to below 1"),
        ({"ema": True}, "from 0 to below 1"),
        ({"loss": "huber"}, "must be a function"),
        ({"grid": {"batch_size": [0, 8]}}, "at least 1"),
        ({"grid": {"batch_size": [4, 8]}, "traced": ["batch_size"]}, "cannot be traced"),
    ],
)
def test_a_faulty_value_is_refused_before_training(options, words):
    with pytest.raises(bench.InputError, match=words):
        run(bench.Idea(**options), baseline=PLAIN)


CHANGES = [
    (
        "loss",
        {"loss": lambda predictions, targets, delta=0.5: optax.huber_loss(predictions, targets, delta=delta)},
    ),
    ("augment", {"augment": lambda key, x, y: (x + 1, y)}),
    ("init", {"init": lambda key, params: 2 * params}),
    ("eval_params", {"eval_params": lambda params, state: jax.tree.map(jnp.tanh, params)}),
    ("eval_params", {"ema": 0.9}),
    ("eval_params", {"grid": {"ema": (0.9, 0.99)}, "traced": ["ema"]}),
    ("frozen", {"frozen": ("head",)}),
    ("batch_size", {"grid": {"batch_size": (4, 8)}}),
]


@pytest.mark.parametrize(("change", "options"), CHANGES)
def test_each_is_a_change_with_a_program_of_its_own_that_the_recipe_s_control_gets(change, options):
    alone, with_model = plan_for(bench.Idea(**options)), plan_for(replace(CURVED, **options), LINEAR)
    assert (changes_of(alone), changes_of(with_model)) == ([change], ["model", change])
    control = recipe_control(with_model)
    assert (control.build, {name: getattr(control, name) for name in options}) == (LINEAR.build, options)
    setting = SETTING | {name: values[0] for name, values in alone.idea.grid.items()}
    assert arm_hash(alone, alone.idea, setting) not in (None, arm_hash(alone, PLAIN, SETTING))


@pytest.mark.parametrize(
    ("beside", "parts"),
    [
        ({"grid": {"batch_size": (4, 8)}}, ["batch_size"]),
        ({"ema": 0.9}, ["eval_params"]),
        ({"schedule": lambda steps: lambda step: 1.0}, ["schedule"]),
        ({"eval_params": lambda params, state: params}, []),
    ],
)
def test_an_optimiser_meets_the_baseline_with_all_else_that_it_brings(beside, parts):
    plan = plan_for(bench.Idea(optimizer=lambda lr: optax.lion(lr), **beside))
    assert confounders_of(plan) == parts
    if parts:
        control, ((name, value),) = recipe_control(plan), beside.items()
        assert (control.optimizer, getattr(control, name)) == (None, value)
        assert confounders_of(plan_for(bench.Idea(**beside))) == []


def test_to_freeze_a_weight_that_the_baseline_lacks_is_part_of_the_model():
    assert changes_of(plan_for(bench.Idea(with_table, frozen=["table"]))) == ["model"]


def test_a_model_s_own_batch_size_or_ema_stays_its_own():
    idea = bench.Idea(
        lambda batch_size=2, ema=0.5: layer(batch_size, ema), fixed={"batch_size": 3, "ema": 2.0}
    )
    with trainer_for(idea) as trainer:
        programs = trainer.programs({**SETTING, **idea.fixed})
    assert (programs.job.budget, programs.parameters) == (TOY.budget, 9 + 4)
    assert changes_of(plan_for(idea)) == ["model"]


def test_the_work_of_init_is_spread_over_the_steps():
    def flops(init):
        with trainer_for(replace(PLAIN, init=init)) as trainer:
            return trainer.programs(SETTING).batch_flops

    def laborious(key, params):
        return jax.lax.fori_loop(0, 1000 * TOY.budget.steps, lambda _, params: params * 0.5, params)

    assert flops(laborious) - flops(lambda key, params: params) == pytest.approx(1000 * 3 * 8, rel=0.05)


def test_a_hook_s_work_counts_in_the_flops():
    def flops(**changes):
        with trainer_for(replace(PLAIN, **changes)) as trainer:
            return trainer.programs(SETTING).step_flops

    assert flops(augment=lambda key, x, y: (x + 1, y)) - flops() == 16 * 3 * 2
    assert flops(ema=0.9) - flops() >= 3 * 33


@pytest.mark.slow
@pytest.mark.parametrize("protocol", [{"trials": 6, "tuning_seeds": 2, "finalists": 1}, "fast"])
def test_another_batch_size_sees_the_same_examples_at_about_the_same_cost(protocol, tmp_path):
    report = run(bench.Idea(grid={"batch_size": [8, 32]}), baseline=PLAIN, protocol=protocol)
    idea, baseline = (report.to_dict()[role] for role in ("idea", "baseline"))
    sizes = [setting["batch_size"] for setting in idea.get("per_seed_cfg", [idea["best_cfg"]] * 8)]
    steps = np.isfinite(report.curves("idea")["loss"]).sum(1)
    assert (steps * sizes).tolist() == [TOY.budget.epochs * TOY.budget.n_train] * 8
    assert idea["flops"] == pytest.approx(baseline["flops"], rel=0.15)  # the optimiser may run twice as often
    assert idea["recipe"]["batch_size"] == idea["best_cfg"]["batch_size"]
    assert bench.load(report.save(tmp_path)).to_dict() == report.to_dict()


@pytest.mark.slow
def test_a_lane_with_more_steps_is_scored_at_its_last():
    with trainer_for(replace(PLAIN, fixed={"batch_size": 8})) as trainer:
        (with_curve,), (without,) = (
            trainer.train([SETTING | {"batch_size": 8}], [0], c) for c in (True, False)
        )
        assert trainer.score(with_curve, "validation") == trainer.score(without, "validation")


@pytest.mark.slow
def test_a_win_that_a_hook_earned_is_not_credited_to_the_model():
    stuck = bench.Idea(functools.partial(layer, gain=0.01), name="stuck")
    scaled = bench.Idea(functools.partial(layer, gain=0.01), init=lambda key, params: 100 * params)
    content = run(scaled, baseline=stuck, protocol="fast").to_dict()
    assert content["controls"]["recipe"]["per_seed"] == content["idea"]["per_seed"]
    assert "confounded" in codes(content, "doubts")


@pytest.mark.slow
def test_an_initialisation_that_finds_nothing_in_the_baseline_is_no_control():
    def init(key, params):
        return {**params, "table": 2 * params["table"]} if isinstance(params, dict) else params

    content = run(bench.Idea(with_table, init=init), protocol="fast", match="none").to_dict()
    assert "init finds nothing to act on" in content["controls"]["not_run"]["recipe"]
    assert "confounded" in codes(content, "doubts")


PART = """
import functools, bench, flax.linen as nn
from bench.models.transformer_tiny import TransformerTiny

class Mine(nn.Module):
    width: int
    state: int = 4
    gain: float = 1.0

    @nn.compact
    def __call__(self, x):
        return self.gain * nn.Dense(self.width)(nn.Dense(self.state)(x))

idea = bench.Idea(
    functools.partial(TransformerTiny, width=8, layers=1, attention=Mine),
    grid={"attention.state": [2, 3], "attention.gain": [0.5, 1.0]},
    traced=["attention.gain"],
    ablation={"attention.gain": 0.0},
)
"""


def test_a_part_s_hyperparameters_are_in_grids_ablations_and_commands(tmp_path):
    def plan_by(*words):
        return plan_of(composed(arguments.parse(list(words)).combinations()[0]))

    def state_of(idea, **setting):
        module = idea.call("build", {**idea.fixed, **setting})
        params = jax.eval_shape(module.init, jax.random.key(0), jnp.ones((3, 2)))["params"]
        return params["block0_attention"]["Mine_0"]["Dense_1"]["bias"].size

    (file := tmp_path / "mine.py").write_text(PART)
    idea = plan_by(f"+idea={file}").idea
    assert (state_of(idea), state_of(idea, **{"attention.state": 3})) == (4, 3)
    assert (
        state_of(replace(idea, grid={}, traced=(), ablation=None), **{"attention.state": 3}) == 3
    )  # as saved
    assert ablated(idea).call("build", ablated(idea).fixed).attention.keywords == {"gain": 0.0}
    assert check_shapes(idea, TOY).passed
    plan = plan_by(f"+idea={file}", "idea.attention.state=7", "sweep.idea.attention.gain=[2.0,3.0]")
    for each in (plan, plan_by(*settings_for(config_of(plan)))):
        assert (state_of(each.idea), each.idea.grid["attention.gain"]) == (7, (2.0, 3.0))
    with pytest.raises(bench.InputError, match=r"Did you mean 'attention\.state'"):
        plan_by(f"+idea={file}", "idea.attention.stat=7")


def test_a_part_may_be_a_function_or_the_baseline_s():
    baseline = bench.Idea(
        TransformerTiny, fixed={"attention": lambda x, gain=1.0: gain * x, "norm": nn.LayerNorm}
    )
    plan = plan_for(bench.Idea(ema=0.9, fixed={"attention.gain": 2.0, "norm": {"epsilon": 0.1}}), baseline)
    model = plan.idea.call("build", plan.idea.fixed)
    assert (model.attention(3.0), model.norm().epsilon) == (6.0, 0.1)
