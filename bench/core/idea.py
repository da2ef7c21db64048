"""An idea: a model or a way to train one, the values to tune, and what it claims."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from bench.core import naming
from bench.core.blueprint import model_or_blueprint, signature_of, supplied_to
from bench.core.errors import InputError, require_count, require_number, require_switch, unknown
from bench.core.objects import framework_of, refuse_pytorch
from bench.core.signature import Signature
from bench.core.sweep import RECIPE_KEYS, as_grid, ends_or_values
from bench.core.types import Setting

REQUIRED = inspect.Parameter.empty
_FLAX_FIELDS = ("parent", "name")
# For each way to change training, how many leading arguments the kit supplies.
_HOOK_ARGUMENTS = {"optimizer": 1, "schedule": 1, "aux_loss": 2, "after_step": 2}


@dataclass(frozen=True)
class Replay:
    """How the earlier bench ran an idea, for `protocol=v1`."""

    learning_rates: Sequence[float] = (0.001, 0.003, 0.01)  # for both arms
    grid: Mapping[str, Any] = field(default_factory=dict)
    fixed: Setting = field(default_factory=dict)
    claim: str | None = None
    signatures: Sequence[Signature] | None = None


@dataclass(frozen=True, eq=False)
class Idea:
    """One arm of an experiment. A baseline is an `Idea` too.

    Args:
        build: From hyperparameters to a module of Flax linen, Flax nnx or Equinox, or a `bench.Model`.
            The kit supplies `in_features`, `rngs` and `key` where it names them. None takes the
            baseline's model, with its initial weights, to train it another way.
        name: By default that of the model's class, the part swapped into a built-in, or the idea's file.
        grid: For each hyperparameter to tune, a list of values or `{"low":, "high":, "log":}`.
        fixed: Hyperparameters that are set and not tuned.
        traced: Float hyperparameters that may be JAX tracers. Their values share one compilation.
        claim: The mechanism, in a sentence.
        signatures: The measurements that confirm the claim.
        identities: `() -> {name: value}`, facts that need no training. A False one voids the claim.
        ablation: The hyperparameters that switch the mechanism off.
        justification: For a track's name, why that track suits the idea.
        optimizer: `(lr) -> optax optimiser`, in place of AdamW. `lr` is a schedule.
        schedule: `(steps) -> (step -> factor)`, in place of warm-up and cosine decay.
        aux_loss: `(params, intermediates) -> number`, added to each example's loss.
        after_step: `(params, step) -> params`, run after each update of the model's parameters.

    Further keyword arguments of the last four are hyperparameters, like those of `build`.

    Example:
        >>> idea = bench.Idea(lambda width=32: nn.Dense(width), name="linear", grid={"width": [64, 32]})
        >>> idea.grid
        {'width': (32, 64)}
    """

    build: Callable[..., Any] | None = None
    _: KW_ONLY
    name: str = ""
    grid: Mapping[str, Any] = field(default_factory=dict)
    fixed: Setting = field(default_factory=dict)
    traced: Sequence[str] = ()
    claim: str = ""
    signatures: Sequence[Signature] = ()
    identities: Callable[[], Mapping[str, Any]] | None = None
    ablation: Setting | None = None
    justification: Mapping[str, str] = field(default_factory=dict)
    optimizer: Callable[..., Any] | None = None
    schedule: Callable[..., Any] | None = None
    aux_loss: Callable[..., Any] | None = None
    after_step: Callable[..., Any] | None = None
    v1: Replay | None = None
    # Where the kit chose the name, the one that pairedbench 0.1 chose and wrote into its reports.
    former_name: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        self._check_functions()
        if isinstance(self.signatures, Signature) or not all(
            isinstance(s, Signature) for s in self.signatures
        ):
            raise InputError(
                "`signatures` must be a list of bench.Signature, such as [signatures.log_det()]."
            )
        if not self.name:
            object.__setattr__(self, "former_name", naming.builder_name(self.build))
        object.__setattr__(self, "name", str(self.name or naming.default_name(self.build, self.fixed)))
        object.__setattr__(self, "grid", as_grid("`grid`", self.grid))
        object.__setattr__(self, "traced", (self.traced,) if isinstance(self.traced, str) else self.traced)
        # Without a model, the hyperparameters are known only once the baseline is.
        if self.build is not None:
            self._check_hyperparameters()

    @property
    def functions(self) -> dict[str, Callable[..., Any]]:
        given = {role: getattr(self, role) for role in ("build", *_HOOK_ARGUMENTS)}
        return {role: function for role, function in given.items() if function is not None}

    @functools.cached_property
    def defaults(self) -> dict[str, Any]:
        """Every hyperparameter of the idea's functions, with its default or `REQUIRED`."""
        found: dict[str, Any] = {}
        for role, function in self.functions.items():
            found = {**_keywords(function, role), **found}
        return found

    def call(self, role: str, setting: Setting, *arguments: Any) -> Any:
        """Calls one of the idea's functions with those hyperparameters that it takes."""
        function = self.functions[role]
        named = set(_keywords(function, role))
        if _takes_any_keyword(function):
            named |= set(setting) - set(self.defaults) - set(RECIPE_KEYS)
        values = {name: setting[name] for name in named if name in setting}
        return model_or_blueprint(function, values) if role == "build" else function(*arguments, **values)

    def _check_functions(self) -> None:
        if not self.functions:
            raise InputError(f"An idea needs a model, or one of: {', '.join(_HOOK_ARGUMENTS)}.")
        refuse_pytorch(self.build)
        if framework_of(self.build):
            raise InputError(
                f"Idea takes what builds a model, not a {type(self.build).__name__} that is built already. "
                "Pass its class, so that each seed draws its own weights."
            )
        if not isinstance(self.build, type) and hasattr(self.build, "init") and hasattr(self.build, "apply"):
            raise InputError(
                f"Idea takes what builds a model, not a {type(self.build).__name__} that is built already. "
                "Pass its class, or `lambda: model`."
            )
        for role, function in self.functions.items():
            if not callable(function):
                raise InputError(f"The idea's `{role}` must be a function, not a {type(function).__name__}.")

    def _check_hyperparameters(self) -> None:
        open_ended = any(map(_takes_any_keyword, self.functions.values()))
        for name in (*self.grid, *self.fixed, *self.traced, *(self.ablation or ())):
            if name not in self.defaults and name not in RECIPE_KEYS and not open_ended:
                raise unknown(f"hyperparameter of {self.name}", name, {*self.defaults, *RECIPE_KEYS})
        tried = [(name, value) for name, axis in self.grid.items() for value in ends_or_values(axis)]
        for name, value in (*self.fixed.items(), *tried):
            self._check_value(name, value)

    def _check_value(self, name: str, value: object) -> None:
        """Holds a value to the kind of its default. Ranges beyond that are the model's to check."""
        default, subject = self.defaults.get(name), f"{name} of {self.name}"
        is_number = isinstance(value, int | float) and not isinstance(value, bool) and not math.isnan(value)
        if name in RECIPE_KEYS:
            require_number(subject, value, zero=name != "lr")
        elif name == "width":
            require_count(subject, value)
        elif isinstance(default, bool):
            require_switch(subject, value)
        elif (name in self.traced or isinstance(default, float)) and not (is_number or value is None):
            raise InputError(f"{subject} must be a number, not {value!r}.")


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(signature_of(function).parameters.values())


def _takes_any_keyword(function: Callable[..., Any]) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in _parameters(function))


def _keywords(function: Callable[..., Any], role: str) -> dict[str, Any]:
    reserved = {*_FLAX_FIELDS, *(supplied_to(function) if role == "build" else ())}
    return {
        parameter.name: parameter.default
        for parameter in _parameters(function)[_HOOK_ARGUMENTS.get(role, 0) :]
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and parameter.name not in reserved
    }
