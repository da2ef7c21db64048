"""One try: a screen on the incumbent's stored seeds, and a test on fresh ones against the search's bar."""

import contextlib
import math
import statistics
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from bench.core.errors import InputError
from bench.core.record import Json, json_safe
from bench.core.text import counted, number, some
from bench.experiment.arm import ArmSpec
from bench.experiment.backends.interface import Invalid, Session
from bench.experiment.steps import compared
from bench.stats.betting import Bet, InOrder, Outcome, Stop, level_of
from bench.training.external.credentials import Secrets
from bench.workflows.gate.ledger import CRASH, DISCARD, KEEP, Incumbent, Ledger, Stage, Try
from bench.workflows.gate.measuring import ignores_seed, measured
from bench.workflows.gate.recorded import Recorded, end_of
from bench.workflows.gate.shared import SHARED, fingerprint_of, with_additions
from bench.workflows.gate.subject import Crashed
from bench.workflows.gate.workspace import Candidate, Workspace, fresh_seeds, inheriting

_UNUSABLE = ("crashed", "diverged", "causal_leak")  # codes of a commit that the next is not compared with
_NARROW = 4  # times less spread, from which a candidate is suspected of fixing its seed
_LUCKIEST = 5  # deviations of the incumbent's scores, beyond which no seed is lucky enough
_REPEATS = 8  # with fewer, chance would too often let them agree


class Decision(NamedTuple):
    decision: str
    code: str
    reason: str
    output: str = ""


class _Bypassed(Exception):
    """The candidate no longer reads some protected files, which the message names."""


class Judging:
    """A try under way. Each step is in the ledger before the next begins, so it can go on from any."""

    def __init__(self, work: Workspace, candidate: Candidate, attempt: Try):
        self._work, self._candidate, self.attempt = work, candidate, attempt
        self._setting: Json = self._ledger.incumbent.setting | ({"lr": attempt.lr} if attempt.lr else {})
        self._shared_before = work.subject.shared_files()

    def run(self) -> None:
        self._save()
        try:
            with contextlib.ExitStack() as stack:
                session, specs = self._opened(stack)
                self._setting = json_safe(specs[1].tuner.reachable(specs[1].space)[0])
                decision = self._decision(session, specs)
        except Crashed as crash:
            decision = Decision(CRASH, "crashed", f"It {crash}.", crash.output)
        except Invalid as invalid:
            decision = Decision(DISCARD, invalid.warning.code, invalid.warning.message)
        except _Bypassed as names:
            decision = Decision(DISCARD, "protected", f"It no longer reads what is protected: {names}.")
        if decision.decision == KEEP and self._fixes_its_seed():
            reason = "Its score does not depend on the seed, so its lead may be one lucky run."
            decision = Decision(DISCARD, "seed_ignored", reason)
        self.decide(decision)

    def decide(self, decision: Decision) -> None:
        """Records the decision. A keep becomes the incumbent, and so does any scored commit of a replay."""
        output = Secrets().scrubbed(end_of(decision.output))
        attempt, shared = self.attempt.replace(**decision._replace(output=output)._asdict()), {}
        if SHARED in self._ledger.inputs:
            after = self._work.subject.shared_files()
            attempt = attempt.replace(inputs=attempt.inputs | {SHARED: fingerprint_of(after)})
            shared[SHARED] = with_additions(self._ledger.inputs[SHARED], self._shared_before, after)
        self.attempt, ledger = attempt, self._ledger.with_try(attempt)
        if attempt.decision == KEEP or (attempt.commit and attempt.code not in _UNUSABLE):
            successor = Incumbent(
                made_by=attempt.number,
                setting=self._setting,
                runs=attempt.last_stage.candidate,
                protected=dict(self._candidate.protected),
            )
            inputs = self._work.fingerprints(self._candidate.version, {*ledger.inputs, *attempt.inputs})
            ledger = ledger.replace(incumbents=[*ledger.incumbents, successor], inputs=inputs)
        self._work.folder.write(ledger.replace(inputs=ledger.inputs | shared))

    @property
    def _ledger(self) -> Ledger:
        return self._work.folder.ledger

    def _save(self, **changes: Any) -> None:
        self.attempt = self.attempt.replace(**changes)
        self._work.folder.write(self._ledger.with_try(self.attempt))

    def _opened(self, stack: contextlib.ExitStack) -> tuple[Session, Sequence[ArmSpec]]:
        work, timeout = self._work, self.attempt.timeout
        trees = work.trees(self._ledger.version, self._candidate.version)
        try:
            with work.subject.guarded(timeout):
                plan = stack.enter_context(work.planned(trees, timeout))
                return stack.enter_context(
                    work.opened(inheriting(plan, self._ledger.incumbent.setting, self._setting))
                )
        except InputError as error:
            raise Crashed("could not be run", str(error)) from None

    def _decision(self, session: Session, specs: Sequence[ArmSpec]) -> Decision:
        subject, margin = self._work.subject, self.attempt.margin
        stop = self._stage(session, specs, "screen", subject.screen, 1.0)
        if stop.outcome != Outcome.AHEAD:
            return _refusal(self._ledger, self.attempt, stop)
        if self.attempt.test is None:
            # A keep within a margin is no discovery, or empty edits could buy a lower bar.
            keeps, ledger = sum(not each.margin for each in self._ledger.keeps), self._ledger
            bar = 1 / level_of(ledger.rules.alpha, ledger.tests + 1, keeps)
            self._save(bar=bar, test=Stage(seeds=fresh_seeds(Bet.SEEDS, ledger.used_seeds)))
        level = 1 / (self.attempt.bar or 1)
        stop = self._stage(session, specs, "test", subject.bet, level)
        self.attempt = self.attempt.replace(evidence=stop.evidence)
        if stop.outcome != Outcome.AHEAD:
            return _refusal(self._ledger, self.attempt, stop)
        seeds = self.attempt.last_stage.seeds[: stop.seeds]
        with subject.guarded(None):
            if objection := subject.objection(session, specs, seeds, margin, level):
                return Decision(DISCARD, "examples", objection)
        claim = f"no worse than the margin of {number(margin)}" if margin else "better"
        evidence = f"the evidence of {number(stop.evidence)} passed the bar of {number(1 / level)}"
        return Decision(KEEP, stop.outcome.value, f"It is {claim}: on {stop.seeds} fresh seeds, {evidence}.")

    def _stage(
        self, session: Session, specs: Sequence[ArmSpec], name: str, rule: InOrder, level: float
    ) -> Stop:
        def save(stage: Stage, runs: int, read: Mapping[str, Collection[str]]) -> None:
            inputs, ledger, own = self.attempt.inputs, self._ledger, read.get("candidate", ())
            if new := {*own} - ledger.inputs.keys() - inputs.keys():
                found = self._work.fingerprints(self._candidate.version, new)
                inputs = inputs | {each: found[each] for each in new}
            # A module of the same name, or a copy, would get round a protected file without changing it.
            unread = (ledger.inputs.keys() & ledger.incumbent.protected.keys()) - {*own}
            if own and unread and not self.attempt.commit:
                self.attempt = self.attempt.replace(runs=self.attempt.runs + runs)
                raise _Bypassed(some(sorted(unread)))
            self._save(**{name: stage}, runs=self.attempt.runs + runs, inputs=inputs)

        stage, attempt = getattr(self.attempt, name), self.attempt
        plan = replace(session.plan, stopping=rule, seed_source=stage.seeds, alpha=level)
        recorded = Recorded(plan, session, self._work.subject, stage, save, attempt.timeout, attempt.margin)
        *_, pairing = compared(recorded, *specs)
        stop = rule.stop(level, pairing.comparison.diffs)
        assert stop is not None
        return stop

    def _fixes_its_seed(self) -> bool:
        """Whether the candidate's scores are all equal, or differ only as repeats of one seed do.

        Repeats are run only where its scores are much closer together than the incumbent's.
        """
        test = self.attempt.last_stage
        if ignores_seed(test.candidate):
            return True
        theirs, ours = (
            [run.score for run in runs if math.isfinite(run.score)]
            for runs in (test.incumbent, test.candidate)
        )
        spread, luck = statistics.stdev(ours), statistics.stdev(theirs)
        if _NARROW * spread > luck or abs(test.change or 0) > _LUCKIEST * luck:
            return False
        first = [run for run in test.candidate if math.isfinite(run.score)][:_REPEATS]
        again, _ = measured(self._work, self._candidate.version, self._setting, [run.seed for run in first])
        self.attempt = self.attempt.replace(runs=self.attempt.runs + len(again))
        gaps = [one.score - other.score for one, other in zip(first, again, strict=True)]
        return not _NARROW * math.hypot(*gaps) / math.sqrt(2 * len(gaps)) < spread


def _refusal(ledger: Ledger, attempt: Try, stop: Stop) -> Decision:
    """The decision on a try that stopped without a win."""
    stage = attempt.last_stage
    seeds = counted(stop.seeds, "fresh seed" if attempt.test else "stored seed")
    runs = stage.incumbent if stop.outcome == Outcome.INCUMBENT_FAILS else stage.candidate
    last = next(run for run in runs if run.seed == stage.seeds[stop.seeds - 1])
    is_ahead = ledger.gain(stage.change or 0) + attempt.margin > 0
    match stop.outcome:
        case Outcome.FAILED if last.failure:
            return Decision(CRASH, "crashed", f"On seed {last.seed} it {last.failure}.", last.output)
        case Outcome.FAILED:
            return Decision(DISCARD, "diverged", f"On seed {last.seed} it diverged.", last.output)
        case Outcome.INCUMBENT_FAILS:
            reason = f"The incumbent gave no score on {seeds}, so there is nothing to compare with."
        case Outcome.UNDECIDED:
            reason = (
                f"After {seeds}, the evidence is {number(stop.evidence)}, and the bar {number(attempt.bar)}."
            )
        case _ if all(theirs == ours for theirs, ours in stage.scores()):
            reason = "It gave exactly the incumbent's score, so the edit may have no effect."
        case _ if attempt.test and is_ahead:
            reason = f"It was not far enough ahead on {seeds}."
        case _:
            reason = f"It was not ahead on {seeds}."
    return Decision(DISCARD, stop.outcome.value, reason, last.output)
