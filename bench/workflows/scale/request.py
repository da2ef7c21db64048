"""Turns one config and a list of sizes into a plan for each, before anything is computed."""

import copy
import inspect
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bench.core import catalog
from bench.core.errors import InputError, require_count
from bench.core.judge import BASELINE
from bench.experiment.backends.jax.backend import JaxPlan
from bench.experiment.backends.jax.request import plan_of
from bench.experiment.command import command_of, settings_for
from bench.experiment.fingerprint.identity import config_of, experiment_id
from bench.training.compilation.identity import digest
from bench.workflows.scale.record import SIZES

LARGEST = 2**31 - 1  # examples and positions are counted in 32 bits


@dataclass(frozen=True)
class ScalingRequest:
    over: str
    plans: Mapping[float, JaxPlan]  # by value, the smallest first
    cost_only: bool
    keys: Sequence[tuple[str, str]]  # the groups and options that take the value

    @property
    def first(self) -> JaxPlan:
        return next(iter(self.plans.values()))

    @property
    def study(self) -> str:
        return digest(self.over, self.cost_only, list(map(experiment_id, self.plans.values())))[:16]

    @property
    def command(self) -> str:
        return command_of(self._arguments)

    def is_spelled_by(self, command: str) -> bool:
        """Whether a stored command is this study's. Release 0.2 wrote `python -m bench`, quoted for POSIX."""
        return command in (self.command, shlex.join(["python", "-m", "bench", *self._arguments]))

    @property
    def _arguments(self) -> list[str]:
        config = config_of(self.first)
        for group, option in self.keys:
            del config[group][option]
        values = ",".join(map(str, self.plans))
        flags = ["--over", self.over, *([f"--values={values}"] if values[0] == "-" else ["--values", values])]
        return ["scale", *settings_for(config), *flags, *["--cost-only"] * self.cost_only]


def request_for(
    config: Mapping[str, Any], over: str, values: Sequence[float], cost_only: bool
) -> ScalingRequest:
    """The request for a study, from a `config` with the command line's keys."""
    if over == "lr" and cost_only:
        raise InputError("The learning rate changes no cost, so --over lr takes no --cost-only.")
    if over == "lr" and config.get("judge", "score") != "score" and config.get("target") in (None, BASELINE):
        raise InputError(
            "Over lr, each rate would set a target of its own. Give one as a number, with target=."
        )
    for value in values:
        if over in (*SIZES, "layers", "heads"):
            require_count("Each of --values", value)
        if value > LARGEST:
            raise InputError(f"--values go up to {LARGEST:,}, not {value:,}.")
        if values.count(value) > 1:
            raise InputError(f"--values has {value} twice. List each once.")
    keys = _keys(config, over)
    for group, option in keys:
        for prefix, given in (("", config), ("sweep.", config.get("sweep") or {})):
            if isinstance(given.get(group), Mapping) and given[group].get(option) is not None:
                raise InputError(
                    f"--over {over} sets {group}.{option}, so leave out {prefix}{group}.{option}."
                )

    def plan_at(value: float) -> JaxPlan:
        sized = copy.deepcopy(dict(config))
        for group, option in keys:
            sized[group] = {**(sized.get(group) or {}), option: value}
        try:
            return plan_of(sized)
        except InputError as error:
            raise InputError(f"At {over} {value}: {error}") from error

    return ScalingRequest(over, {value: plan_at(value) for value in sorted(values)}, cost_only, keys)


def _keys(config: Mapping[str, Any], over: str) -> list[tuple[str, str]]:
    if over not in ("length", "n_train", "epochs"):
        return [("idea", over), ("model", over)]
    if over in ("n_train", "epochs"):
        return [("protocol", over)]
    name = config["track"]["name"]
    options = inspect.signature(catalog.load_track(name)).parameters
    for option in ("length", "window"):
        if option in options:
            return [("track", option)]
    raise InputError(
        f"--over length needs a track with the option `length` or `window`, and {name} has neither."
    )
