"""Runs the incumbent alone: when a search begins, and when something that it reads has changed."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from bench.core.errors import InputError
from bench.core.record import Json, json_safe
from bench.core.text import number, some
from bench.experiment.arm import Arm, ArmSpec
from bench.experiment.backends.interface import Invalid, Session
from bench.experiment.trials import tested
from bench.experiment.tuning.given import Inherited
from bench.stats.betting import Screen
from bench.training.external.reuse import ROUNDING
from bench.workflows.gate.ledger import Incumbent, Ledger, Scored, Stage, Version, differences, now
from bench.workflows.gate.recorded import Recorded
from bench.workflows.gate.shared import SHARED, fingerprint_of
from bench.workflows.gate.subject import Crashed
from bench.workflows.gate.workspace import Candidate, Workspace, draw, fresh_seeds, inheriting


def first_ledger(work: Workspace, first: Candidate) -> Ledger:
    """Tunes the first incumbent if it has anything to tune, and runs it on the seeds of a screen."""
    trees, seeds = work.trees(first.version, first.version), fresh_seeds(3 * Screen.SEEDS)
    for_tuning, seeds = seeds[: work.subject.screen.first], seeds[Screen.SEEDS :]
    try:
        with (
            work.planned(trees, work.rules.options.get("timeout"), is_ordinary=True) as plan,
            work.opened(plan) as (session, (spec, _)),
        ):
            setting, trials = _tuned(session, spec, for_tuning)
            spec = replace(spec, tuner=Inherited(setting))
            runs, read = _runs(work, session, spec, seeds[: Screen.SEEDS])
            if ignores_seed(runs):  # accuracies can tie by chance
                runs += _runs(work, session, spec, seeds[Screen.SEEDS :])[0]
    except Invalid as invalid:
        raise InputError(invalid.warning.message) from None
    metric, higher_is_better = work.subject.metric(plan)
    if ignores_seed(runs):
        raise InputError(
            f"The incumbent ignores its seed: {len(runs)} seeds all gave a {metric} of "
            f"{number(runs[0].score, 6)}. Luck could then not be told from a gain. Let the seed set the "
            "initial weights and the order of the data."
        )
    return Ledger(
        date=now(),
        rules=work.rules,
        metric=metric,
        higher_is_better=higher_is_better,
        first=first.version,
        inputs=work.fingerprints(first.version, read),
        own_runs=trials + len(runs),
        incumbents=[
            Incumbent(made_by=0, setting=setting, runs=_sound(runs), protected=dict(first.protected))
        ],
    )


def refreshed(work: Workspace, accepts_new_data: bool) -> str:
    """Runs the incumbent anew if a changed input affects its score, and returns a note for the user.

    A change that leaves a repeated run's score as it was costs only that run. Runs may write to shared files
    themselves, so those count as changed data only if nothing else can explain another score: no other
    input has changed, and a second repeat agrees with the first.

    Raises:
        InputError: The data has changed, and the user has not accepted that.
    """
    ledger = work.folder.ledger
    version, inputs = ledger.version, work.fingerprints(ledger.version, ledger.inputs)
    if not (changed := differences(ledger.inputs, inputs)):
        return ""
    tree, setting = work.tree_of(version), ledger.incumbent.setting
    data = [name for name in changed if name != SHARED and work.subject.is_data(name, tree, version)]
    is_only_shared = changed == [SHARED]
    names = some(data or changed)
    if not (data or is_only_shared):
        names = f"a package, cache or variable behind {some(changed, 3)}"
    if ledger.stored_runs and not accepts_new_data:
        stored = draw.choice(ledger.stored_runs)
        (again,), _ = measured(work, version, setting, [stored.seed])
        ledger = ledger.replace(own_runs=ledger.own_runs + 1)
        if math.isclose(again.score, stored.score, rel_tol=ROUNDING):
            if SHARED in inputs:  # the repeat may have written there
                inputs[SHARED] = fingerprint_of(work.subject.shared_files())
            work.folder.write(ledger.replace(inputs=inputs))
            return f"Since the last try, {names} changed, but the incumbent still gives the same score."
        if is_only_shared:
            (once_more,), _ = measured(work, version, setting, [stored.seed])
            ledger = ledger.replace(own_runs=ledger.own_runs + 1)
            if math.isclose(once_more.score, again.score, rel_tol=ROUNDING):
                raise InputError(
                    f"The data has changed since the incumbent was measured: {SHARED} now gives it another "
                    "score. Restore those files, or add --new-data to go on with them in both arms."
                )
        if data:
            raise InputError(
                f"The data has changed since the incumbent was measured: {names}. Restore it, or add "
                "--new-data to go on with it in both arms. A file above 1 MB counts by its date. If it is "
                "code or configuration, start a gate that names it with --editable."
            )
    runs, read = measured(work, version, setting, fresh_seeds(Screen.SEEDS, ledger.used_seeds))
    remeasured = ledger.incumbent.replace(runs=_sound(runs), remeasured=f"{names} changed")
    work.folder.write(
        ledger.replace(
            inputs=work.fingerprints(version, {*inputs, *read}),
            own_runs=ledger.own_runs + len(runs),
            incumbents=[*ledger.incumbents, remeasured],
        )
    )
    return f"Since the last try, {names} changed, so the incumbent was run anew."


def measured(
    work: Workspace, version: Version, setting: Json, seeds: Sequence[int]
) -> tuple[list[Scored], set[str]]:
    """One version's runs on these seeds, and the inputs that they read."""
    with (
        work.planned(work.trees(version, version), work.timeout) as plan,
        work.opened(inheriting(plan, setting, setting)) as (session, specs),
    ):
        return _runs(work, session, specs[0], seeds)


def require_same_data(ledger: Ledger, candidates: Iterable[Candidate]) -> None:
    """Refuses a revision that has its own version of a file which all runs take from the present tree."""
    if names := sorted({name for each in candidates for name in each.other_data} & ledger.inputs.keys()):
        raise InputError(
            f"The program reads {some(names)}, which git has in another form at the revisions to be run. If "
            "that is code or configuration, name it with --editable. If it is data, add --new-data, and all "
            "runs take it as it is now."
        )


def ignores_seed(runs: Sequence[Scored]) -> bool:
    scores = [run.score for run in runs if math.isfinite(run.score)]
    return len(scores) > 1 and len(set(scores)) == 1


def _tuned(session: Session, spec: ArmSpec, seeds: Sequence[int]) -> tuple[Json, int]:
    """The arm's setting, and the runs that it took to choose it."""
    if spec.tuner.runs(spec.space, 1) == 1:
        return json_safe(spec.space.start), 0
    (arm,) = tested(session, [Arm(spec)], seeds)
    return json_safe(arm.setting), sum(len(each.seeds) for each in (*arm.choice.trials, *arm.choice.run_off))


def _runs(
    work: Workspace, session: Session, spec: ArmSpec, seeds: Sequence[int]
) -> tuple[list[Scored], set[str]]:
    """The incumbent's runs on these seeds, and the inputs that they read."""
    read = set[str]()

    def note(stage: Stage, runs: int, names: Mapping[str, Collection[str]]) -> None:
        read.update(*names.values())

    recorded = Recorded(session.plan, session, work.subject, Stage(), note)
    try:
        tested(recorded, [Arm(spec)], seeds)
    except Crashed as crash:
        raise InputError(f"The incumbent {crash}.\n{crash.output}") from None
    return recorded.stage.incumbent, read


def _sound(runs: list[Scored]) -> list[Scored]:
    """Returns the runs, or refuses the incumbent if half of them or more have no score."""
    failed = [run for run in runs if not math.isfinite(run.score)]
    if 2 * len(failed) >= len(runs):
        lines = "".join(f"\n  | {line}" for line in failed[0].output.splitlines())
        raise InputError(
            f"The incumbent has no score on {len(failed)} of {len(runs)} seeds, so there is nothing to beat. "
            f"On seed {failed[0].seed} it {failed[0].failure or 'diverged'}.{lines}"
        )
    return runs
