"""The one loop of an experiment, from its plan to its report."""

import functools
from collections.abc import Callable

from bench.core.errors import Dropped
from bench.core.text import number
from bench.experiment.arm import Arm, Findings, Spec, Trained
from bench.experiment.backends.interface import Invalid, Session, Training
from bench.experiment.events import Callback
from bench.experiment.plan import Plan
from bench.experiment.progress import ProgressLog
from bench.experiment.reporting import invalid_record, report_of, scored_record
from bench.experiment.trials import tested, tried
from bench.experiment.tuning.dropping import deficit_of
from bench.experiment.tuning.per_seed import RATE_TRIALS, EachSeed
from bench.experiment.tuning.tuner import Proposal, Trial
from bench.report.provenance import Provenance
from bench.report.report import Report
from bench.report.terms import terms_of
from bench.stats.pairing import Pairing
from bench.stats.sequential import Dropping


def execute(
    plan: Plan,
    progress: bool | None = None,
    callback: Callback | None = None,
    track: str | None = None,
    accept: Callable[[Provenance], object] = lambda provenance: None,
) -> Report:
    """Runs an experiment.

    Args:
        track: The track's name in events, where a suite has its own for it.
        accept: May refuse the experiment once its code is known, before anything is trained.
    """
    log, name = ProgressLog(progress, callback, track or plan.backend.track_name), plan.backend.track_name
    log.note(f"{plan.idea.name} against {plan.baseline.name} on {name}, protocol {plan.protocol.name}")
    with log.shown(), plan.backend.open(plan, log) as session:
        accept(session.provenance)
        try:
            findings = run_protocol(session)
            report = report_of(session, scored_record(session, findings), findings)
        except Invalid as invalid:
            report = report_of(session, invalid_record(session, invalid.warning), None)
    log.verdict(report)
    return report


def run_protocol(session: Session[Spec, Trained]) -> Findings[Spec, Trained]:
    plan, log = session.plan, session.log

    # 1. Check what needs no paired seed. A screen gives up on an idea that is clearly behind.
    log.phase("check")
    specs = session.check()
    if plan.dropping:
        _drop_if_behind(session, plan.dropping, *specs)

    # 2. Tune and test both arms, and compare them.
    baseline, idea, pairing = compared(session, *specs)

    # 3. Where the recipe or the cost could explain the result, or the mechanism be idle, run a control.
    arms, not_run = session.controls(
        baseline, idea, pairing.comparison.verdict, lambda spec: tested(session, [Arm(spec)], idea.seeds)[0]
    )
    controls = {role: (arm, session.pair(arm, idea, plan.alpha, pairing)) for role, arm in arms.items()}
    return Findings(baseline=baseline, idea=idea, pairing=pairing, controls=controls, not_run=not_run)


def compared(
    session: Training[Spec, Trained], theirs: Spec, ours: Spec
) -> tuple[Arm[Spec, Trained], Arm[Spec, Trained], Pairing]:
    """The baseline, the idea and their pairing, on more seeds for as long as the stopping rule asks."""
    plan, pairing = session.plan, None
    baseline, idea = Arm[Spec, Trained](theirs), Arm[Spec, Trained](ours)
    while look := plan.stopping.next_look(plan.alpha, pairing.comparison if pairing else None):
        baseline, idea = tested(session, [baseline, idea], plan.seeds_at(look))
        session.inspect(baseline, idea)
        pairing = session.pair(baseline, idea, look.threshold, None)
        p_value = number(pairing.comparison.p_value)
        session.log.note(f"{look.seeds} seeds: p = {p_value}, against {look.threshold:g}")
    assert pairing is not None
    return baseline, idea, pairing


def _drop_if_behind(session: Session[Spec, Trained], rule: Dropping, baseline: Spec, idea: Spec) -> None:
    def run(spec: Spec, proposals: list[Proposal]) -> list[Trial]:
        session.expect({spec: len(proposals)})
        return tried(session, spec, proposals)

    theirs, ours = ((spec.space, functools.partial(run, spec)) for spec in (baseline, idea))
    tuner = session.plan.tuner if isinstance(session.plan.tuner, EachSeed) else EachSeed(RATE_TRIALS)
    if deficit := deficit_of(rule, theirs, ours, session.plan.seeds, tuner, idea.higher_is_better):
        metric = terms_of(record := session.unscored()).selected_by or record.metric
        raise Dropped(
            f"It was clearly behind on each of {deficit.seeds} seeds, after a first round of tuning: a "
            f"median validation {metric} of {number(deficit.idea)} against "
            f"{number(deficit.baseline)}. That is no verdict."
        )
