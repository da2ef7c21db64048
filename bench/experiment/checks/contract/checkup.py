"""`bench.check`: everything that can be found out about an idea in seconds, before an experiment."""

import inspect
from dataclasses import asdict, dataclass, replace
from typing import Any

from bench.core import catalog
from bench.core.catalog import Named
from bench.core.errors import InputError
from bench.core.idea import Idea
from bench.core.identities import can_fail, identities_of, is_broken
from bench.core.interrupts import interruptible
from bench.core.naming import definition_of, swapped_parts
from bench.core.sweep import RECIPE_KEYS, ends_or_values
from bench.core.text import listed, plain, settings
from bench.core.track import Track
from bench.experiment.backends.jax.backend import JaxPlan
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.checks.contract import check_contract, check_shapes, check_signatures
from bench.experiment.checks.contract.clauses import Clause, check_modes
from bench.experiment.checks.contract.preparation import prepare_run
from bench.experiment.controls.recipes import changes_of, recipe_of
from bench.experiment.tuning.space import space_for
from bench.report.summary import recipe_parts


@dataclass(frozen=True, repr=False)
class Checkup:
    """The result of `bench.check`. Printing it gives a line for each clause, and it is true if it passed.

    Attributes:
        idea: The idea's name.
        track: The track's name.
        clauses: The outcome of each check, with its `name`, `passed`, `message` and `required`.
        place: The file and line of the model's forward pass, if known.
    """

    idea: str
    track: str
    clauses: tuple[Clause, ...]
    place: str | None = None

    @property
    def passed(self) -> bool:
        """Whether every required clause passed."""
        return all(clause.passed for clause in self.clauses if clause.required)

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data for JSON."""
        return {**asdict(self), "clauses": list(map(asdict, self.clauses)), "passed": self.passed}

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = []
        for clause in self.clauses:
            mark = "ok" if clause.passed else "FAIL" if clause.required else "note"
            first, *rest = map(plain, clause.message.split("\n"))
            lines += [f"{mark:<4}  {clause.name}: {first}", *(f"      {line.strip()}" for line in rest)]
        if self.place and not all(clause.passed for clause in self.clauses):
            lines.append(f"The model is at {plain(self.place)}.")
        outcome = "passes" if self.passed else "does not pass"
        return "\n".join([*lines, plain(f"{self.idea} {outcome} on {self.track}.")])

    __repr__ = __str__


def check(
    idea: Idea | Named, track: Track | Named = "dynamics", *, baseline: Idea | Named | None = None
) -> Checkup:
    """Checks an idea on a few examples, and rehearses what an experiment does before training.

    Args:
        idea: The idea to check, as for `bench.run`.
        track: The track to check it on, as for `bench.run`.
        baseline: The baseline, which matters only to an idea without a model.

    Raises:
        InputError: The idea or the track cannot be loaded. A broken model is a failed clause instead.

    Examples:
        >>> bench.check(bench.Idea(lambda: nn.Dense(8))).passed
        True
    """
    return check_plan(make_plan(idea, track, baseline=baseline))


@interruptible()
def check_plan(plan: JaxPlan) -> Checkup:
    idea, track = plan.idea, plan.backend.track
    clauses = [_with_closed_tracks(clause) for clause in check_contract(idea, track)]
    if clauses[0].passed:
        clauses += _recipe(plan)
        clauses += check_modes(idea, track)
        clauses += _variants(idea, track)
        clauses += [check_signatures(idea, track)] if idea.signatures else []
        clauses += [_identities(idea)] if idea.identities else []
    if all(clause.passed for clause in clauses if clause.required):
        clauses += _obstacles_to_a_run(plan)
    return Checkup(idea.name, track.name, tuple(clauses), _place_of(idea))


def _recipe(plan: JaxPlan) -> list[Clause]:
    """What the idea changes in training, as a report will say it."""
    changes = [change for change in changes_of(plan) if change != "model"]
    parts = recipe_parts(recipe_of(plan, plan.idea, space_for(plan.idea, plan.backend.sweep).start))
    words = "; ".join(f"{change}: {parts[change]}" for change in changes)
    return [Clause("recipe", True, f"It trains unlike {plan.baseline.name} in {words}.")] if changes else []


def _obstacles_to_a_run(plan: JaxPlan) -> list[Clause]:
    try:
        prepare_run(plan)
    except InputError as error:
        return [Clause("run", False, f"A run would stop before training. {error}")]
    return []


def _with_closed_tracks(clause: Clause) -> Clause:
    if clause.name != "causality" or clause.passed or "cannot enter" not in clause.message:
        return clause
    closed = [name for name in catalog.files("track") if _scores_every_position(name)]
    names = ", ".join([*closed, "text", "series with free_run=true"])
    message = f"{clause.message}\nClosed to it: {names}, and your own tracks with a target at each position."
    return replace(clause, message=message)


def _scores_every_position(name: str) -> bool:
    factory = catalog.load_track(name)
    needs_options = any(p.default is p.empty for p in inspect.signature(factory).parameters.values())
    return not needs_options and factory().needs_causality


def _variants(idea: Idea, track: Track) -> list[Clause]:
    """Traces each value of the grid and the ablation, which a run would reach only after minutes."""
    variants: list[Any] = [
        {name: value}
        for name, axis in idea.grid.items()
        if name not in (*RECIPE_KEYS, *idea.fixed)
        for value in ends_or_values(axis)
    ]
    variants += [*idea.components.values(), idea.all_off] if idea.ablation else []
    for variant in variants:
        if not (clause := check_shapes(idea, track, variant)).passed:
            return [Clause("settings", False, f"With {settings(variant)}: {clause.message}")]
    tried = "; ".join(map(settings, variants))
    return [Clause("settings", True, f"It also builds with {tried}.")] if variants else []


def _identities(idea: Idea) -> Clause:
    try:
        facts = identities_of(idea) or {}
    except InputError as error:
        return Clause("identities", False, str(error))
    if false := [str(name) for name, value in facts.items() if is_broken(value)]:
        message = f"These are false or not finite, which voids the claim: {', '.join(false)}."
        return Clause("identities", False, message)
    if not any(map(can_fail, facts.values())):
        message = f"None is True or False, so none can fail: {settings(facts)}. Compare each with a bound."
        return Clause("identities", False, message, required=False)
    return Clause("identities", True, f"None is false: {settings(facts)}.")


def _place_of(idea: Idea) -> str | None:
    """The lines of the forward pass, or of the parts that were swapped into a built-in one."""
    definitions = list(map(definition_of, swapped_parts(idea.build, idea.fixed))) or [
        definition_of(idea.build)
    ]
    bodies = (inspect.unwrap(each.__call__) if isinstance(each, type) else each for each in definitions)
    codes = filter(None, (getattr(body, "__code__", None) for body in bodies))
    return listed([f"{code.co_filename}:{code.co_firstlineno}" for code in codes]) or None
