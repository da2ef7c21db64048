"""Finds the try for a submitted candidate: a stored one, an interrupted one, or a new one."""

from dataclasses import dataclass

from bench.core.errors import InputError
from bench.core.text import some
from bench.stats.betting import Screen
from bench.training.external.credentials import Secrets
from bench.training.external.inputs import digest
from bench.workflows.gate.judging import Decision, Judging
from bench.workflows.gate.ledger import CRASH, DISCARD, Ledger, Stage, Try, differences, now
from bench.workflows.gate.shared import SHARED
from bench.workflows.gate.workspace import Candidate, Workspace, draw, fresh_seeds


class NoEdit(InputError):
    """The candidate is the incumbent."""


@dataclass(frozen=True)
class Asked:
    """The options of one try."""

    note: str = ""
    margin: float = 0.0
    lr: float | None = None
    timeout: float | None = None
    retry: bool = False
    keeps_before: int = 0  # the search's keeps when the command began, before it waited for any other


def tried(work: Workspace, candidate: Candidate, asked: Asked) -> tuple[Try, bool]:
    """The candidate's try with its decision, and whether the ledger had that already."""
    ledger = work.folder.ledger
    version, setting = ledger.version, ledger.incumbent.setting
    if asked.lr is not None and "lr" not in setting:
        raise InputError("--lr gives the candidate its own learning rate, but the command has no {lr}.")
    if version and not candidate.commit and version.keys().isdisjoint(candidate.version):
        raise InputError(f"{work.folder.root} has none of this search's files, such as {min(version)}.")
    lr = None if asked.lr == setting.get("lr") else asked.lr
    changes = {name: candidate.version.get(name) for name in differences(version, candidate.version)}
    touched = {
        name: candidate.protected.get(name)
        for name in differences(ledger.incumbent.protected, candidate.protected)
    }
    if not (changes or touched or lr or candidate.commit):
        return _last_keep(ledger, asked), True
    # Data that left the incumbent's score as it was may still change a candidate's. Shared files count
    # through `Try.inputs` instead, since a try may itself write to them.
    data = {name: mark for name, mark in ledger.inputs.items() if name not in version and name != SHARED}
    edit = digest([changes, asked.margin, lr, touched, candidate.commit, data])
    attempt = _earlier(work, candidate, edit)
    if attempt and attempt.decision and not _is_due_again(attempt, asked):
        return attempt, True
    if attempt is None or attempt.decision:
        work.folder.store(work.present.objects, changes.values())
        attempt = Try(
            number=len(ledger.tries) + 1,
            date=now(),
            note=asked.note,
            against=ledger.place,
            edit=edit,
            changes=changes,
            patch=Secrets().scrubbed(work.trees(version, candidate.version).patch),
            margin=asked.margin,
            lr=lr,
            commit=candidate.commit,
            screen=_screen_of(ledger),
        )
    judging = Judging(work, candidate, attempt.replace(timeout=asked.timeout or work.timeout))
    if touched:
        reason = f"It changes what is protected: {some(list(touched))}. No try is kept until that is undone."
        judging.decide(Decision(DISCARD, "protected", reason))
    elif not (changes or lr):
        judging.decide(Decision(DISCARD, "no_edit", "It changes no code or configuration."))
    else:
        judging.run()
    return judging.attempt, False


def _last_keep(ledger: Ledger, asked: Asked) -> Try:
    """The answer for a tree that equals the incumbent.

    That is the last keep if the caller may have been killed before it saw it, or sent the edit twice at once.
    """
    last = ledger.keeps[-1] if ledger.keeps else None
    if last and (
        len(ledger.keeps) > asked.keeps_before or (ledger.tries[-1], asked.note) == (last, last.note)
    ):
        return last
    origin = f", kept as try {last.number}" if last else ""
    raise NoEdit(
        f"There is no edit to try: this is the incumbent{origin}. Data, notes and what git ignores are no "
        "part of an edit, unless `init` named them with --editable."
    )


def _earlier(work: Workspace, candidate: Candidate, edit: str) -> Try | None:
    """The last try of this edit against this incumbent, unless one of its own inputs has changed since."""
    ledger = work.folder.ledger
    for each in reversed(ledger.tries):
        if (each.edit, each.against) == (edit, ledger.place):
            present = work.fingerprints(candidate.version, each.inputs) if each.inputs else {}
            return each if each.inputs.items() <= present.items() else None
    return None


def _is_due_again(attempt: Try, asked: Asked) -> bool:
    return attempt.decision == CRASH and (asked.retry or (asked.timeout or 0) > attempt.timeout)


def _screen_of(ledger: Ledger) -> Stage:
    """A screen on stored seeds that are drawn at random. Where too few are stored, fresh ones fill it up."""
    stored = draw.sample(ledger.stored_runs, min(len(ledger.stored_runs), Screen.SEEDS))
    more = fresh_seeds(Screen.SEEDS - len(stored), ledger.used_seeds)
    return Stage(seeds=[*(run.seed for run in stored), *more], incumbent=stored)
