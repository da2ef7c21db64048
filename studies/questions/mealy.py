"""What does `mealy`'s mixer earn, how does it model text, and how fast are its variants at length?"""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from bench.core.text import number
from bench.models.mealy import SCANS, idea
from bench.parts.carrier import carry

from .reversible import RECIPE, memory, one_lane, rebuilding, scratch_bytes
from .saved import Saved
from .tables import AGAINST, against, table

LENGTHS, BATCH_SIZE = (512, 8192), 2
TEXT_WINDOW = 32
TIMED_STEPS, REPEATS = 8, 5
VARIANTS = {
    "default": {},
    "`scan=associative`": {"scan": "associative"},
    "`reversible=true`": {"reversible": True},
}


def ablation(saved: Saved) -> str:
    content = saved.run("mealy/ablation", idea.name, "dynamics", ablate=True, match="none").to_dict()
    rows = [
        ["with the mixer", number(content["idea"]["mean"]), *against(None)],
        ["`scale=0`", number(content["ablation"]["mean"]), *against(content["ablation"]["comparison"])],
        ["`rnn_small`", number(content["baseline"]["mean"]), *against(content["comparison"])],
    ]
    return table("On `dynamics`, with shared tuning", ["Arm", "MSE", *AGAINST], rows)


def language(saved: Saved) -> str:
    if saved.text is None:
        return "Language modelling needs a file: give one with --text.\n"
    track = {"name": "text", "path": str(saved.text), "length": TEXT_WINDOW}
    name = f"mealy/language/{saved.text.name}"
    content = saved.run(name, idea.name, track, match="none").to_dict()
    characters = content["protocol"]["batch_size"] * TEXT_WINDOW

    def row(label: str, arm: dict, comparison: dict | None) -> list[str]:
        speed = number(characters / arm["step_s"] / 1e3, 2)
        return [label, f"{arm['params']:,}", speed, f"{arm['mean']:.3f}", *against(comparison)]

    rows = [
        row("`mealy`", content["idea"], None),
        row(f"`{content['model']}`", content["baseline"], content["comparison"]),
        ["bigram counts", "", "", f"{content['references']['bigram']:.3f}", *against(None)],
    ]
    header = ["Arm", "Parameters", "Thousand characters a second", "Bits per character", *AGAINST]
    return table(f"`text` on {saved.text.name}, with shared tuning", header, rows)


def step_costs(length: int) -> dict[str, list[float]]:
    """Each variant's seconds for a step and its bytes. They take turns, so that a busy moment slows all."""
    with one_lane(length=length, batch_size=BATCH_SIZE, steps=TIMED_STEPS) as trainer:
        settings = [{**RECIPE, **variant} for variant in VARIANTS.values()]
        sizes = [scratch_bytes(trainer, setting) for setting in settings]
        times = [[trainer.step_seconds(setting, [0]) for setting in settings] for _ in range(REPEATS)]
    return {
        name: [seconds, size] for name, seconds, size in zip(VARIANTS, np.min(times, 0), sizes, strict=True)
    }


def bits_that_differ(length: int, channels: int = 256) -> int:
    """Between the two scans' outputs, on channels that run from almost no ones to almost all."""
    bits = jax.random.bernoulli(jax.random.key(0), jnp.linspace(0.02, 0.98, channels), (length, channels))
    in_turn, composed = (
        jax.jit(functools.partial(carry, scan=scan))(bits.astype(jnp.float32))[0] for scan in SCANS
    )
    return int((in_turn != composed).sum())


def lengths(saved: Saved) -> str:
    def rows() -> Iterator[list[str]]:
        for length in LENGTHS:
            costs = saved.measured(f"mealy/costs/{length}", functools.partial(step_costs, length))
            (seconds, size), *others = costs.values()
            ratios = (
                f"{own_seconds / seconds:.2f}, {own_size / size:.2f}" for own_seconds, own_size in others
            )
            differing = saved.measured(f"mealy/scans/{length}", functools.partial(bits_that_differ, length))
            yield [f"{length:,}", number(BATCH_SIZE * length / seconds / 1e3, 2), *ratios, differing]

    header = ["Length", "Thousand tokens a second", *list(VARIANTS)[1:], "Bits on which the scans differ"]
    title = f"Training one lane at batch {BATCH_SIZE}; each variant's time and memory are over the default's"
    return table(title, header, rows())


QUESTIONS = (ablation, language, lengths, memory, rebuilding)
