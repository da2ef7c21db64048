"""The loop takes its backend, its tuner and its stopping rule as values."""

import math
import random
from dataclasses import dataclass, replace

import pytest

import bench
from bench.core.errors import Dropped
from bench.experiment.backends.jax import request as models
from bench.experiment.backends.programs import request as programs
from bench.experiment.steps import execute
from bench.experiment.tuning.given import Repeated
from bench.experiment.tuning.tuner import Trial
from bench.stats.sequential import Dropping, Look
from tests.formats.support import SCHEMA, closed, faults
from tests.support import CURVED, LINEAR, RATES, TOY, codes

FIGURES = {"select": "val_loss", "score": "test_loss"}


def program(factor, noise=0.0):
    def train(seed, lr):
        loss = factor * (1 + math.log10(lr / 0.003) ** 2) * random.Random(seed).uniform(1, 1.1)
        return {"val_loss": loss, "test_loss": loss + random.Random(f"{seed} {factor}").gauss(0, noise)}

    return train


PLANS = {
    "models": lambda: models.make_plan(CURVED, TOY, baseline=LINEAR, sweep=RATES, ablate=False),
    "programs": lambda: programs.make_plan(program(0.5), program(1), **FIGURES),
}


@dataclass(frozen=True)
class TwoAtATime:
    """A rule that no backend has heard of. It tests whether it is obeyed, and bounds no error."""

    def next_look(self, alpha, so_far):
        if so_far and so_far.p_value <= alpha:
            return None
        return Look(so_far.n_pairs + 2 if so_far else 2, alpha)


@pytest.mark.slow
@pytest.mark.parametrize("backend", PLANS)
def test_a_new_stopping_rule_runs_on_each_backend_with_the_plan_s_alpha_and_seeds(backend):
    plan = replace(PLANS[backend](), stopping=TwoAtATime(), alpha=0.002, seed_source=range(50, 99))
    content = execute(plan, progress=False).to_dict()
    # An idea that wins on every seed has p = 2 / 2ⁿ, which is first below 0.002 on 10.
    assert content["protocol"]["seeds"] == list(range(50, 60))
    assert (content["comparison"]["alpha"], content["practical_verdict"]) == (0.002, "helps")

    at_once = execute(replace(plan, stopping=replace(PLANS[backend]().stopping, seeds=10)), progress=False)
    for arm in ("baseline", "idea"):
        assert at_once.to_dict()[arm]["per_seed"] == content[arm]["per_seed"]


def test_programs_add_seeds_until_a_look_decides(tmp_path):
    report = bench.run_external(program(0.9, 0.1), program(1, 0.1), seeds="auto", **FIGURES)
    content = report.to_dict()
    assert (content["n_seeds"], content["comparison"]["alpha"]) in ((16, 0.017), (32, 0.025))
    assert (report.practical_verdict, content["provenance"]["config"]["seeds"]) == ("helps", "auto")
    assert faults(content, closed(SCHEMA)) == []
    assert "inconsistent" not in codes(bench.audit(report.save(tmp_path)).to_dict())


def test_a_program_that_is_clearly_behind_is_dropped():
    plan = programs.make_plan(program(3), program(1), **FIGURES)
    with pytest.raises(Dropped, match="each of 2 seeds"):
        execute(replace(plan, dropping=Dropping()))


def test_stored_trials_are_run_again_and_chosen_among_anew():
    plan = programs.make_plan(program(0.5), program(1), seeds=2, **FIGURES)
    stored = [Trial({"lr": lr}, "range", "validation", (s,), (lr,)) for s in (0, 1) for lr in (1e-5, 0.002)]
    idea = execute(replace(plan, tuner=Repeated(stored, plan.tuner))).to_dict()["idea"]
    assert [trial["cfg"] for trial in idea["sweep"]] == [trial.setting for trial in stored]
    assert idea["per_seed_cfg"] == [{"lr": 0.002}] * 2
