"""Whether the claimed mechanism explains a win, read off the report's signatures and ablations."""

import math
from collections.abc import Iterator, Sequence

from bench.core.identities import is_broken
from bench.core.text import settings
from bench.core.verdict import BETTER
from bench.core.warning import ResultWarning
from bench.report.arms import AblationRecord, is_ablation, kind_of, learning_rate
from bench.report.learning import has_learnt
from bench.report.record import CheckRecord, RunRecord
from bench.report.shares import whole_percent

LEAST_SHARE = 0.5  # of the gain, that the mechanism must account for
SHRUNK = 2  # an ablation with this many times fewer parameters tests size, and not the mechanism


def lacks_mechanism(checks: Sequence[CheckRecord], role: str) -> bool:
    """Whether the arm in this role fails a signature that sets the idea apart from the baseline."""
    return any(_mostly_fails(check, check.controls_per_seed.get(role)) for check in _specific(checks))


def about_mechanism(record: RunRecord) -> Iterator[ResultWarning]:
    """At most one reason why the mechanism is not shown to explain a win, beside any broken identity."""
    broken = [name for name, value in (record.math_check or {}).items() if is_broken(value)]
    if broken and not record.is_version_1:
        yield ResultWarning("identity_failed", f"The idea's own identities do not hold: {', '.join(broken)}.")
    if found := _about_signatures(record) or _about_ablation(record):
        yield ResultWarning(*found, undermines_win=True)


def _about_signatures(record: RunRecord) -> tuple[str, str] | None:
    checks = [check for check in record.mechanism_signature.checks if check.bounded]
    if not checks:
        return None
    if not _specific(checks):
        plain = all(_passes(check, check.baseline_per_seed) for check in checks)
        who = "The baseline" if plain else "The baseline, once it has the idea's size or recipe,"
        return (
            "signature_not_specific",
            f"{who} passes the signature too, and what both arms have cannot be what wins. "
            "Claim something that differs between them.",
        )
    if not (record.mechanism_signature.confirmed and (found := record.decisive_ablation)):
        return None
    role, arm = found
    if flaw := _flaw_of(record.on_scores, role):
        return (
            "signature_not_specific",
            f"The ablation is not a fair control, since {flaw}. Switch off only what is new.",
        )
    if lacks_mechanism(checks, role):
        # Every signature must fail, or one that measures a side effect could support an untested claim.
        untested = (each for each in _specific(checks) if _trained(each.baseline_per_seed))
        if kept := [each.name for each in untested if _passes(each, each.controls_per_seed.get(role))]:
            return (
                "signature_not_specific",
                f"The signature {kept[0]!r} still holds {_with(arm)}, so that part of the claim is untested. "
                "Add a component that makes it fail.",
            )
        return None
    if not any(_trained(check.controls_per_seed.get(role)) for check in _specific(checks)):
        return (
            "signature_not_specific",
            f"The signature could not be measured {_with(arm)}, so nothing shows that this removes the "
            "mechanism. Give an ablation that still has the measured quantity, such as a gate held open.",
        )
    return (
        "signature_not_specific",
        f"The signature still holds {_with(arm)}, so that does not remove the mechanism. "
        "Give an ablation that makes the signature fail.",
    )


def _about_ablation(record: RunRecord) -> tuple[str, str] | None:
    is_claimed_win = record.comparison.verdict == BETTER and record.mechanism_signature.confirmed
    if obstacle := next((why for role, why in record.controls.not_run.items() if is_ablation(role)), None):
        return (
            "mechanism_not_needed",
            f"The idea's variant without the mechanism could not be run: {obstacle}",
        )
    if (found := record.decisive_ablation) is None:
        if not is_claimed_win or record.is_version_1:
            return None
        remedy = (
            "Give the idea an `ablation={hyperparameter: value}` that switches the mechanism off."
            if record.provenance.ablate_on_win
            else "Run it with its ablation, and without ablate=false."
        )
        return "no_ablation", f"No ablation ran, so any other difference may have earned the win. {remedy}"
    if not is_claimed_win:
        return _not_needed(found[1])
    checks, ablations = record.mechanism_signature.checks, record.ablations
    # With all off the gain must go too, or the mechanism only repairs what another component breaks.
    for arm in filter(None, (found[1], record.ablation)):
        if finding := _not_needed(arm) or _small_share(arm):
            return finding
    # Each part that a signature depends on must matter, or it would be credited with the others' gain.
    for role, arm in ablations.items():
        if kind_of(role) in ("component", "switch") and lacks_mechanism(checks, role) and _not_needed(arm):
            return _not_needed(arm)
    if (rest := record.controls.rest) and not _not_needed(rest) and not _small_share(rest):
        return (
            "other_cause",
            f"{whole_percent(rest.share or 0)} of the gain is also lost {_with(rest)}, which no ablation "
            "names. Make that a component too.",
        )
    return None


def _not_needed(arm: AblationRecord) -> tuple[str, str] | None:
    if arm.comparison.verdict == BETTER:
        return None
    remedy = "Run more seeds." if (arm.share or 0) >= LEAST_SHARE else "Claim the part that earns the gain."
    return "mechanism_not_needed", f"The idea is not shown to do worse {_with(arm)}. {remedy}"


def _small_share(arm: AblationRecord) -> tuple[str, str] | None:
    if arm.share is None or arm.share >= LEAST_SHARE:
        return None
    return (
        "small_share",
        f"Only {whole_percent(arm.share)} of the gain is lost {_with(arm)}, so most of it has another cause. "
        "Ablate the idea's other parts.",
    )


def _with(arm: AblationRecord) -> str:
    return f"with {settings(arm.off)}" if arm.off else "in the ablation"


def _specific(checks: Sequence[CheckRecord]) -> list[CheckRecord]:
    """The bounded checks that neither the baseline nor a resized or retrained form of it passes."""

    def is_shared(check: CheckRecord) -> bool:
        stronger = (values for role, values in check.controls_per_seed.items() if not is_ablation(role))
        return any(_passes(check, values) for values in (check.baseline_per_seed, *stronger))

    return [check for check in checks if check.bounded and not is_shared(check)]


def _flaw_of(record: RunRecord, role: str) -> str:
    """Why an ablation lacks more than the mechanism, if it does."""
    ablation, idea = record.ablations[role], record.idea
    if ablation.lr_is_fixed and learning_rate(ablation.best_cfg) != learning_rate(idea.best_cfg):
        return "it is held to another learning rate"
    if idea.params and ablation.params and idea.params > SHRUNK * ablation.params:
        return "it has under half of the idea's parameters"
    if ablation.in_baseline:
        return "the baseline has what it removes too"
    if ablation.never_trained:
        return "it diverged on every seed"
    if has_learnt(record, record.baseline) and not has_learnt(record, ablation):
        return "it does not learn the task at all"
    return ""


def _mostly_fails(check: CheckRecord, values: list[float] | None) -> bool:
    """Whether most seeds fail a check. A bound near the noise catches some seed of any model."""
    trained = _trained(values)
    return 2 * sum(not check.holds_on([value]) for value in trained) > len(trained)


def _passes(check: CheckRecord, values: list[float] | None) -> bool:
    return bool(_trained(values)) and not _mostly_fails(check, values)


def _trained(values: list[float] | None) -> list[float]:
    """The values of the seeds that did not diverge."""
    return list(filter(math.isfinite, values or ()))
