"""One try: a screen on the incumbent's stored seeds, and a test on fresh ones against the search's bar."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bench.core.errors import InputError
from bench.core.record import Json, json_safe
from bench.core.text import counted, listed, number
from bench.experiment.arm import ArmSpec
from bench.experiment.backends.interface import Invalid, Session
from bench.experiment.steps import compared
from bench.stats.betting import Bet, InOrder, Outcome, Screen, Stop, level_of
from bench.training.external.credentials import Secrets
from bench.training.external.inputs import digest
from bench.workflows.gate.ledger import CRASH, DISCARD, KEEP, Incumbent, Ledger, Stage, Try, differences, now
from bench.workflows.gate.measuring import ignores_seed
from bench.workflows.gate.recorded import Recorded, end_of
from bench.workflows.gate.subject import Crashed
from bench.workflows.gate.workspace import Candidate, Workspace, draw, fresh_seeds, inheriting, named


class NoEdit(InputError):
    """The candidate is the incumbent."""


@dataclass(frozen=True)
class Asked:
    note: str = ""
    margin: float = 0.0
    lr: float | None = None
    timeout: float | None = None
    retry: bool = False
    keeps_before: int = 0  # when the command began, perhaps to wait for another


def tried(work: Workspace, candidate: Candidate, asked: Asked) -> tuple[Try, bool]:
    """The candidate's try with its decision, and whether the ledger had that already."""
    ledger = work.folder.ledger
    version, setting = ledger.version, ledger.incumbent.setting
    if asked.lr is not None and "lr" not in setting:
        raise InputError("--lr gives the candidate a rate of its own, but the command has no {lr}.")
    lr = None if asked.lr == setting.get("lr") else asked.lr
    changes = {name: candidate.version.get(name) for name in differences(version, candidate.version)}
    touched = differences(ledger.incumbent.protected, candidate.protected)
    if not (changes or touched or lr or candidate.commit):
        last = ledger.keeps[-1] if ledger.keeps else None
        # Its caller may have been killed before it saw the answer, or have sent the edit twice at once.
        if last and (
            len(ledger.keeps) > asked.keeps_before or (ledger.tries[-1], asked.note) == (last, last.note)
        ):
            return last, True
        origin = f", kept as try {last.number}" if last else ""
        raise NoEdit(
            f"There is no edit to try: this is the incumbent{origin}. Data, notes and what git ignores are "
            "no part of an edit, unless `init` named them with --editable."
        )
    edit = digest(
        [changes, asked.margin, lr, [candidate.protected.get(name) for name in touched], candidate.commit]
    )
    attempt = _earlier(work, candidate, edit)
    if attempt and attempt.decision and not (asked.retry and attempt.decision == CRASH):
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
    judging = _Judging(work, candidate, attempt, asked.timeout or work.timeout)
    if touched:
        judging.decide(DISCARD, "protected", f"It changes {listed(touched)}, which is protected.")
    elif not (changes or lr):
        judging.decide(DISCARD, "no_edit", "It changes no code or configuration.")
    else:
        judging.run()
    return judging.attempt, False


def _earlier(work: Workspace, candidate: Candidate, edit: str) -> Try | None:
    """The last try of this edit against this incumbent, unless something that only it read has changed."""
    ledger = work.folder.ledger
    same = next(
        (each for each in ledger.tries[::-1] if (each.edit, each.against) == (edit, ledger.place)), None
    )
    if (
        same
        and same.inputs
        and not same.inputs.items() <= work.fingerprints(candidate.version, same.inputs).items()
    ):
        return None
    return same


def _screen_of(ledger: Ledger) -> Stage:
    """Stored seeds, drawn at random. Where too few are stored, fresh ones fill up."""
    stored = draw.sample(ledger.stored_runs, min(len(ledger.stored_runs), Screen.SEEDS))
    more = fresh_seeds(Screen.SEEDS - len(stored), ledger.used_seeds)
    return Stage(seeds=[*(run.seed for run in stored), *more], incumbent=stored)


class _Judging:
    """A try under way. Each step is in the ledger before the next begins, so it can go on from any."""

    def __init__(self, work: Workspace, candidate: Candidate, attempt: Try, timeout: float):
        self._work, self._candidate, self.attempt, self._timeout = work, candidate, attempt, timeout
        inherited = self._ledger.incumbent.setting
        self._setting: Json = inherited | ({"lr": attempt.lr} if attempt.lr else {})

    def run(self) -> None:
        self._save()
        try:
            with contextlib.ExitStack() as stack:
                session, specs = self._opened(stack)
                self._setting = json_safe(specs[1].tuner.reachable(specs[1].space)[0])
                decision = self._decision(session, specs)
        except Crashed as crash:
            decision = CRASH, "crashed", f"It {crash}.", crash.output
        except Invalid as invalid:
            decision = DISCARD, invalid.warning.code, invalid.warning.message, ""
        self.decide(*decision)

    def decide(self, decision: str, code: str, reason: str, output: str = "") -> None:
        """A keep makes the candidate the incumbent, and so does any commit of a replay that could be run."""
        output = Secrets().scrubbed(end_of(output))
        self.attempt = attempt = self.attempt.replace(
            decision=decision, code=code, reason=reason, output=output
        )
        ledger = self._ledger.with_try(attempt)
        if decision == KEEP or (attempt.commit and decision != CRASH):
            successor = Incumbent(
                made_by=attempt.number,
                setting=self._setting,
                runs=attempt.last_stage.candidate,
                protected=dict(self._candidate.protected),
            )
            inputs = self._work.fingerprints(self._candidate.version, {*ledger.inputs, *attempt.inputs})
            ledger = ledger.replace(incumbents=[*ledger.incumbents, successor], inputs=inputs)
        self._work.folder.write(ledger)

    @property
    def _ledger(self) -> Ledger:
        return self._work.folder.ledger

    def _save(self, **changes: Any) -> None:
        self.attempt = self.attempt.replace(**changes)
        self._work.folder.write(self._ledger.with_try(self.attempt))

    def _opened(self, stack: contextlib.ExitStack) -> tuple[Session, Sequence[ArmSpec]]:
        work, trees = self._work, self._work.trees(self._ledger.version, self._candidate.version)
        try:
            with work.subject.guarded(self._timeout):
                plan = stack.enter_context(work.subject.planned(trees, self._timeout, False))
                plan = inheriting(
                    named(plan, "the incumbent", "the candidate"),
                    self._ledger.incumbent.setting,
                    self._setting,
                )
                return stack.enter_context(work.opened(plan))
        except InputError as error:
            raise Crashed("could not be run", str(error)) from None

    def _decision(self, session: Session, specs: Sequence[ArmSpec]) -> tuple[str, str, str, str]:
        subject = self._work.subject
        stop = self._stage(session, specs, "screen", subject.screen, 1.0)
        if stop.outcome != Outcome.AHEAD:
            return _refusal(self.attempt, stop)
        if self.attempt.test is None:
            # A keep within a margin is no discovery, or empty edits could buy a lower bar.
            keeps, ledger = sum(not each.margin for each in self._ledger.keeps), self._ledger
            bar = 1 / level_of(ledger.rules.alpha, ledger.tests + 1, keeps)
            self._save(bar=bar, test=Stage(seeds=fresh_seeds(Bet.SEEDS, ledger.used_seeds)))
        level = 1 / (self.attempt.bar or 1)
        stop = self._stage(session, specs, "test", subject.bet, level)
        self.attempt, test = self.attempt.replace(evidence=stop.evidence), self.attempt.last_stage
        if stop.outcome != Outcome.AHEAD:
            return _refusal(self.attempt, stop)
        if ignores_seed(test.candidate):
            return (
                DISCARD,
                "seed_ignored",
                "It gives one score on every seed, so its lead may be one lucky run.",
                "",
            )
        with subject.guarded(None):
            objection = subject.objection(
                session, specs, test.seeds[: stop.seeds], self.attempt.margin, level
            )
        if objection:
            return DISCARD, "examples", objection, ""
        claim = (
            f"no worse than the margin of {number(self.attempt.margin)}" if self.attempt.margin else "better"
        )
        evidence = f"the evidence of {number(stop.evidence)} passed the bar of {number(1 / level)}"
        return KEEP, stop.outcome.value, f"It is {claim}: on {stop.seeds} fresh seeds, {evidence}.", ""

    def _stage(
        self, session: Session, specs: Sequence[ArmSpec], name: str, rule: InOrder, level: float
    ) -> Stop:
        def save(stage: Stage, runs: int, read: Collection[str]) -> None:
            inputs = self.attempt.inputs
            if new := {*read} - self._ledger.inputs.keys() - inputs.keys():
                found = self._work.fingerprints(self._candidate.version, new)
                inputs = inputs | {each: found[each] for each in new}
            self._save(**{name: stage}, runs=self.attempt.runs + runs, inputs=inputs)

        stage = getattr(self.attempt, name)
        plan = replace(session.plan, stopping=rule, seed_source=stage.seeds, alpha=level)
        recorded = Recorded(
            plan, session, self._work.subject, stage, save, self._timeout, self.attempt.margin
        )
        *_, pairing = compared(recorded, *specs)
        stop = rule.stop(level, pairing.comparison.diffs)
        assert stop is not None
        return stop


def _refusal(attempt: Try, stop: Stop) -> tuple[str, str, str, str]:
    """The decision, code, reason and output of a try that stopped without a win."""
    stage = attempt.last_stage
    seeds = counted(stop.seeds, "fresh seed" if attempt.test else "stored seed")
    runs = stage.incumbent if stop.outcome == Outcome.INCUMBENT_FAILS else stage.candidate
    last = next(run for run in runs if run.seed == stage.seeds[stop.seeds - 1])
    match stop.outcome:
        case Outcome.FAILED if last.failure:
            return CRASH, "crashed", f"On seed {last.seed} it {last.failure}.", last.output
        case Outcome.FAILED:
            return DISCARD, "diverged", f"On seed {last.seed} it diverged.", last.output
        case Outcome.INCUMBENT_FAILS:
            reason = f"The incumbent gave no score on {seeds}, so there is nothing to compare with."
        case Outcome.UNDECIDED:
            reason = (
                f"After {seeds}, the evidence is {number(stop.evidence)}, and the bar {number(attempt.bar)}."
            )
        case _ if all(theirs == ours for theirs, ours in stage.scores()):
            reason = "It gave exactly the incumbent's score, so the edit may have no effect."
        case _:
            reason = f"It was not {'far enough ' * bool(attempt.test)}ahead on {seeds}."
    return DISCARD, stop.outcome.value, reason, last.output
