"""An idea: a model or a way to train one, the values to tune, and what it claims."""

import functools
import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, cast

from bench.core import naming
from bench.core.blueprint import model_or_blueprint, signature_of, supplied_to
from bench.core.errors import (
    InputError,
    blamed_on,
    definition_line,
    require_count,
    require_number,
    require_switch,
    unknown,
)
from bench.core.objects import framework_of, refuse_pytorch
from bench.core.signature import Signature
from bench.core.sweep import RECIPE_KEYS, TRAINING_KEYS, as_grid, dotted, ends_or_values
from bench.core.types import Setting

REQUIRED = inspect.Parameter.empty
FROM_TRACK = ("horizon", "every_position")  # the track supplies these to a model that has no value for them
_FLAX_FIELDS = ("parent", "name")
# The number of leading arguments that the trainer passes to each hook.
_HOOK_ARGUMENTS = {
    "optimizer": 1,
    "schedule": 1,
    "loss": 2,
    "objective": 3,
    "aux_loss": 2,
    "augment": 3,
    "init": 2,
    "after_step": 2,
    "eval_params": 2,
}
HOOKS = tuple(_HOOK_ARGUMENTS)
_ABLATION_FORMS = (
    'For one mechanism, write {"gate": False}. For several components, name each: '
    '{"norm": {"norm": False}, "sink": {"sink": False}}.'
)


@dataclass(frozen=True)
class Replay:
    """An idea's settings under `protocol=v1`, which replays the PyTorch bench that wrote version 1 reports.

    Args:
        learning_rates: The learning rates that both arms try.
        grid: The grid that replaces the idea's own.
        fixed: Further fixed hyperparameters. The idea's own `fixed` takes precedence.
        claim: The claim that replaces the idea's own, if any.
        signatures: The signatures that replace the idea's own, if any.
    """

    learning_rates: Sequence[float] = (0.001, 0.003, 0.01)  # for both arms
    grid: Mapping[str, Any] = field(default_factory=dict)
    fixed: Setting = field(default_factory=dict)
    claim: str | None = None
    signatures: Sequence[Signature] | None = None


@dataclass(frozen=True)
class Claim:
    """A claim about a mechanism, with the signatures that confirm it.

    Args:
        text: The mechanism, in a sentence.
        signatures: The measurements that confirm it.
    """

    text: str
    signatures: Sequence[Signature]


@dataclass(frozen=True, eq=False)
class Idea:
    """A model or a way of training one, with the hyperparameters to tune and the mechanism that it claims.

    Each arm of an experiment is an `Idea`, including the baseline.

    The hooks, such as `optimizer` and `loss`, are functions that change how the model is trained.
    Any further keyword arguments of a hook are hyperparameters, like those of `build`.

    Args:
        build: A class or function that takes hyperparameters and returns a module of Flax linen, Flax nnx
            or Equinox, or a `bench.Model`. If it has arguments named `in_features`, `rngs` or `key`,
            pairedbench supplies them. The track supplies `horizon` and `every_position` unless they have a
            value. With None, the idea trains the baseline's model, from the same initial weights.
        name: The idea's name in reports. The default is the name of the model's class, of the part that
            was swapped into a built-in model, or of the idea's file.
        grid: The hyperparameters to tune, each with a list of values or a range `{"low":, "high":, "log":}`.
            Besides the idea's own, it may name `lr`, `weight_decay`, `batch_size`, and the hyperparameters
            of a part, such as `attention.state`.
        fixed: Values for hyperparameters that are not tuned.
        traced: The names of float hyperparameters that the model accepts as JAX tracers. All their values
            then share one compilation.
        claim: The mechanism, in a sentence.
        signatures: The measurements that confirm the claim.
        identities: `() -> {name: value}`, facts that can be checked without training. A value of False
            voids the claim.
        ablation: The values that switch the mechanism off, such as `{"gate": False}`. An idea with several
            components gives them by component: `{"norm": {"norm": False}, "sink": {...}}`.
        justification: A mapping from a track's name to the reason why that track suits the idea.
        optimizer: `(lr) -> Optax optimiser`, which replaces the protocol's. `lr` is a schedule.
        schedule: `(steps) -> (step -> factor)`, a factor on the learning rate that replaces warm-up and
            cosine decay.
        loss: `(predictions, targets) -> losses`, the training loss of a batch. The track's metric still
            scores the model.
        objective: `(predict, batch, key) -> loss`, a training loss that calls the model itself.
            `predict(x)` takes a batch, and `predict.loss(predictions, batch)` is the usual mean loss.
        augment: `(key, x, y) -> (x, y)`, applied to each training batch. It may return labels as
            probabilities.
        init: `(key, params) -> params`, applied to the model's parameters before the first step.
        aux_loss: `(params, intermediates) -> number`, added to each example's loss.
        after_step: `(params, step) -> params`, applied to the model's parameters after each update.
        eval_params: `(params, state) -> params`, the parameters to score, probe and save. It is given all
            the parameters that the optimiser updates, and the optimiser's state.
        ema: The decay of a moving average of the weights. The idea is then evaluated with that average.
        tied: Whether the readout shares its weights with the embedding, on a track of tokens.
        frozen: Pieces of parameter paths, such as "encoder". Matching parameters keep their initial values.
        v1: The idea's settings under `protocol=v1`.
        claims: The claims of a built-in model with several mechanisms, by the hyperparameter that switches
            each on. The default claim comes last.
        former_name: The default name that pairedbench 0.1 wrote into its reports. It is set automatically.

    Examples:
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
    loss: Callable[..., Any] | None = None
    augment: Callable[..., Any] | None = None
    init: Callable[..., Any] | None = None
    eval_params: Callable[..., Any] | None = None
    objective: Callable[..., Any] | None = None
    ema: float | None = None
    tied: bool = False
    frozen: Sequence[str] = ()
    v1: Replay | None = None
    claims: Mapping[str, Claim] = field(default_factory=dict, repr=False)
    former_name: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "grid", as_grid("`grid`", self.grid))
        object.__setattr__(self, "frozen", _as_parts(self.frozen))
        require_switch("tied", self.tied)
        if self.tied and "tied" not in self.grid:
            object.__setattr__(self, "fixed", {"tied": True, **self.fixed})
        self._check_functions()
        if self.tied and "tied" in self._of_functions:
            raise InputError(
                "This idea sets `tied`, and its model has a hyperparameter of that name. Rename the latter."
            )
        if not isinstance(self.ablation, Mapping | None):
            raise InputError(f"`ablation` cannot be a {type(self.ablation).__name__}. {_ABLATION_FORMS}")
        if isinstance(self.signatures, Signature) or not all(
            isinstance(s, Signature) for s in self.signatures
        ):
            raise InputError(
                "`signatures` must be a list of bench.Signature, such as [signatures.log_det()]."
            )
        if not self.name:
            object.__setattr__(self, "former_name", naming.builder_name(self.build))
        object.__setattr__(self, "name", str(self.name or naming.default_name(self.build, self.fixed)))
        object.__setattr__(self, "traced", (self.traced,) if isinstance(self.traced, str) else self.traced)
        # Without a model, the hyperparameters are known only once the baseline is.
        if self.build is not None:
            object.__setattr__(self, "fixed", self.with_dots(self.fixed))
            self._check_hyperparameters()
        if self.ema is not None:
            self._check_ema()

    @property
    def functions(self) -> dict[str, Callable[..., Any]]:
        """The idea's `build` and hooks by argument name, without those that are None."""
        given = {role: getattr(self, role) for role in ("build", *_HOOK_ARGUMENTS)}
        return {role: function for role, function in given.items() if function is not None}

    @functools.cached_property
    def defaults(self) -> dict[str, Any]:
        """Every hyperparameter of the idea's functions, with its default or `REQUIRED`.

        A part's hyperparameters are included only if the idea names them: the model may supply the rest.
        """
        of_parts = {name: value for name, value in self._of_parts.items() if name in self._named}
        of_the_kit = ({} if self.ema is None else {"ema": self.ema}) | ({"tied": False} if self.tied else {})
        return self._of_functions | of_parts | of_the_kit

    @functools.cached_property
    def from_track(self) -> tuple[str, ...]:
        """The arguments of `build` that the track supplies: those in `FROM_TRACK` without a default."""
        keywords = _keywords(self.build, "build") if self.build else {}
        return tuple(name for name in FROM_TRACK if keywords.get(name) is REQUIRED)

    @functools.cached_property
    def training_keys(self) -> tuple[str, ...]:
        """The names in `TRAINING_KEYS` that the trainer applies, and no function of the idea takes."""
        own: tuple[str, ...] = () if self._is_open_ended else TRAINING_KEYS
        own += () if self.ema is None else ("ema",)
        own += ("tied",) if self.tied else ()
        return tuple(name for name in dict.fromkeys(own) if name not in self._of_functions)

    @functools.cached_property
    def components(self) -> dict[str, Setting]:
        """The named components of the ablation, each with the values that switch it off."""
        given = self.ablation or {}

        def is_component(name: str, value: object) -> bool:
            """Whether an entry is a component. A mapping may also be a hyperparameter's or a part's value."""
            now = self.fixed.get(name), self._of_functions.get(name)
            takes_one = any(isinstance(each, Mapping) or _is_part(each) for each in now)
            return isinstance(value, Mapping) and (
                not takes_one or any(str(key).partition(".")[0] == name for key in value)
            )

        if not any(is_component(*item) for item in given.items()):
            return {}
        for name, off in given.items():
            if not (isinstance(off, Mapping) and off and re.fullmatch(r"[\w-]+", str(name))):
                raise InputError(
                    f"In `ablation`, {name!r:.60} is no component: it needs a name of letters, digits, "
                    f"_ and -, and at least one value. {_ABLATION_FORMS}"
                )
        return {str(name): self.with_dots(off) for name, off in given.items()}

    @functools.cached_property
    def all_off(self) -> Setting:
        """The values that switch off the mechanism, or every component."""
        found: dict[str, Any] = {}
        for off in self.components.values() or [self.with_dots(self.ablation or {})]:
            for name, value in off.items():
                if found.setdefault(name, value) != value:
                    raise InputError(
                        f"Two components of {self.name} set {name} to different values, so they cannot both "
                        "be off. Give each a hyperparameter of its own."
                    )
        return found

    def training_value(self, name: str, setting: Setting) -> Any:
        """The value of a hyperparameter in `training_keys` at a setting. None for any other name."""
        return setting.get(name, self.defaults.get(name)) if name in self.training_keys else None

    def with_dots(self, values: Setting) -> dict[str, Any]:
        """The values with each part's nested mapping flattened to dotted names, like `attention.state`."""

        def is_part(name: str, _: object) -> bool:
            return any(map(_is_part, (self.fixed.get(name), self._default_of(name))))

        return dotted(values, is_part)

    def call(self, role: str, setting: Setting, *arguments: Any) -> Any:
        """Calls one of the idea's functions with the hyperparameters that it takes.

        Args:
            role: The function's key in `functions`, such as "build" or "loss".
            setting: The values of the hyperparameters.
            *arguments: A hook's leading arguments, such as the predictions and targets of `loss`.
        """
        function = self.functions[role]
        named = set(_keywords(function, role))
        # Parts come from the setting too, since a saved one may name a part that only its command line did.
        parts = {**self._of_functions, **setting}
        of_parts = [name for name in setting if "." in name and callable(parts.get(name.partition(".")[0]))]
        if _takes_any_keyword(function):
            named |= set(setting) - {*self.defaults, *RECIPE_KEYS, *of_parts}
        values = {name: setting[name] for name in named if name in setting}
        if role != "build":
            with blamed_on(f"The {role} of {self.name}", function):
                return function(*arguments, **values)
        for name in sorted(of_parts, key=lambda name: name.count(".")):  # a hook, and then its own values
            part, _, path = name.partition(".")
            values[part] = _bound(values.get(part, parts[part]), path, setting[name])
        return model_or_blueprint(function, values)

    def fault(self, role: str, message: str) -> InputError:
        """The error for an unusable result from the hook `role`, which points at the hook's definition."""
        return InputError(f"The {role} of {self.name} {message}.{definition_line(self.functions[role])}")

    @property
    def _named(self) -> tuple[str, ...]:
        return (*self.grid, *self.fixed, *self.traced, *self.all_off)

    @property
    def _is_open_ended(self) -> bool:
        return any(map(_takes_any_keyword, self.functions.values()))

    @functools.cached_property
    def _of_functions(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for role, function in self.functions.items():
            found = {**_keywords(function, role), **found}
        return found

    @functools.cached_property
    def _of_parts(self) -> dict[str, Any]:
        """The hyperparameters of each part that the idea configures, as `part.name` or `part.hook.name`."""
        found: dict[str, Any] = {}
        pending = list(_keywords(self.build, "build").items()) if self.build else []
        for name, default in pending:
            tried = (self.fixed[name],) if name in self.fixed else self.grid.get(name, (default,))
            parts = [each for each in ends_or_values(tried) if each is not None]
            within = [each for each in map(str, self._named) if each.startswith(f"{name}.")]
            if not parts and name in self.fixed:  # a hook that is switched off may still have values
                found |= dict.fromkeys(within)
            elif within and parts and all(map(_is_part, parts)):
                first, *others = (_keywords(part, "part") for part in parts)
                shared = [keyword for keyword in first if all(keyword in other for other in others)]
                found |= (own := {f"{name}.{keyword}": first[keyword] for keyword in shared})
                pending += own.items()
        return found

    def _default_of(self, name: str) -> Any:
        """The model's default for a hyperparameter of its own or of a part, or None."""
        owner, _, keyword = name.rpartition(".")
        owners = (self.fixed.get(owner), self._default_of(owner)) if owner else (self.build,)
        function = next(filter(_is_part, owners), None)
        return function and _keywords(function, "part" if owner else "build").get(keyword)

    def _check_ema(self) -> None:
        if "ema" in self._of_functions:
            raise InputError(
                f"{self.name} sets `ema`, and has a hyperparameter of that name. Rename the latter."
            )
        self._check_value("ema", self.ema)

    def _check_functions(self) -> None:
        has_values = self.ema is not None or any(name in TRAINING_KEYS for name in (*self.grid, *self.fixed))
        if not (self.functions or self.frozen or has_values):
            raise InputError(
                f"An idea needs a model, or one of: {', '.join(HOOKS)}, ema, tied, frozen, batch_size."
            )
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
        known = {*self.defaults, *self._of_parts, *RECIPE_KEYS, *self.training_keys}
        for name in self._named:
            if name not in known and not self._is_open_ended:
                raise unknown(f"hyperparameter of {self.name}", name, known)
        for name in filter(self.training_keys.__contains__, self.traced):
            if name != "ema":
                raise InputError(f"{name} sets a shape, so it cannot be traced. Take it out of `traced`.")
            if name not in (*self.defaults, *self.grid, *self.fixed):
                raise InputError(f"{self.name} traces {name}, but has no value for it.")
        tried = [(name, value) for name, axis in self.grid.items() for value in ends_or_values(axis)]
        for name, value in (*self.fixed.items(), *tried, *self.all_off.items()):
            self._check_value(name, value)

    def _check_value(self, name: str, value: object) -> None:
        """Checks that a value has the type of its default. The model checks any further limits."""
        default, subject = self.defaults.get(name), f"{name} of {self.name}"
        is_number = isinstance(value, int | float) and not isinstance(value, bool) and not math.isnan(value)
        if name in RECIPE_KEYS:
            require_number(subject, value, zero=name != "lr")
        elif name == "ema" and name in self.training_keys:
            if not (is_number and 0 <= cast(float, value) < 1) and (value is not None or name in self.traced):
                raise InputError(f"{subject} is a decay from 0 to below 1, such as 0.99, not {value!r}.")
        elif name == "tied" and name in self.training_keys:
            require_switch(subject, value)
        elif name == "width" or name in self.training_keys:
            require_count(subject, value)
        elif isinstance(default, bool):
            require_switch(subject, value)
        elif (name in self.traced or isinstance(default, float)) and not (is_number or value is None):
            raise InputError(f"{subject} must be a number, not {value!r}.")


def _is_part(value: object) -> bool:
    return callable(value) and value is not REQUIRED


def _bound(part: Callable[..., Any], path: str, value: Any) -> Callable[..., Any]:
    """The part with one argument bound to a value. A dotted path binds an argument of one of its hooks."""
    keyword, _, rest = path.partition(".")
    if rest:
        hook = _keywords(part, "part").get(keyword)
        value = _bound(hook, rest, value) if callable(hook) else hook
    return functools.partial(part, **{keyword: value})


def _as_parts(frozen: object) -> tuple[str, ...]:
    parts = (frozen,) if isinstance(frozen, str) else () if frozen is None else frozen
    if not (isinstance(parts, list | tuple) and all(isinstance(part, str) and part for part in parts)):
        raise InputError(
            f'`frozen` must list parts of parameters\' paths, such as ["encoder"], not {frozen!r:.60}.'
        )
    return tuple(parts)


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(signature_of(function).parameters.values())


def _takes_any_keyword(function: Callable[..., Any]) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in _parameters(function))


def _keywords(function: Callable[..., Any], role: str) -> dict[str, Any]:
    reserved = {*_FLAX_FIELDS, *(supplied_to(function) if role == "build" else ())}
    # A part that is a function takes its input array first.
    given = (
        not isinstance(naming.definition_of(function), type)
        if role == "part"
        else _HOOK_ARGUMENTS.get(role, 0)
    )
    return {
        parameter.name: parameter.default
        for parameter in _parameters(function)[given:]
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and parameter.name not in reserved
    }
