"""Takes arms through their tuning to their test scores. Every arm of every backend takes this path."""

import itertools
from collections.abc import Sequence

from bench.core.text import number, settings
from bench.experiment.arm import Arm, Run, Spec, Trained
from bench.experiment.backends.interface import Training
from bench.experiment.tuning.tuner import Choice, Proposal, Trial, ranked
from bench.experiment.turns import Asking, answered, side_by_side


def tested(
    session: Training[Spec, Trained], arms: Sequence[Arm[Spec, Trained]], seeds: Sequence[int]
) -> list[Arm[Spec, Trained]]:
    """The arms on a longer list of paired seeds."""
    session.expect({arm.spec: _planned_runs(arm, seeds) for arm in arms})
    works = [_tested(session, arm, seeds) for arm in arms]
    if session.takes_turns:
        return answered(side_by_side(works), session.train)
    return [answered(work, session.train) for work in works]


def tried(session: Training[Spec, Trained], spec: Spec, proposals: list[Proposal]) -> list[Trial]:
    """One round of trials whose lanes are not needed afterwards."""
    return [trial for trial, _ in answered(_round(session, spec, proposals), session.train)]


def _planned_runs(arm: Arm[Spec, Trained], seeds: Sequence[int]) -> int:
    new = seeds[len(arm.lanes) :]
    return len(new) if arm.choice.covers(new[0]) else arm.spec.tuner.runs(arm.spec.space, len(new))


def _tested(
    session: Training[Spec, Trained], arm: Arm[Spec, Trained], seeds: Sequence[int]
) -> Asking[Run[Spec], Trained, Arm[Spec, Trained]]:
    """Chooses the new seeds' settings, and only then scores them on test data."""
    spec, choice, new, log = arm.spec, arm.choice, seeds[len(arm.lanes) :], session.log
    lanes: dict[int, Trained] = {}
    if not choice.covers(new[0]):
        later, lanes = yield from _tuned(session, spec, new)
        choice = choice.followed_by(later)
    log.phase("test", spec.role)
    missing = [seed for seed in new if seed not in lanes or lanes[seed].setting != choice.setting_of(seed)]
    if missing:
        trained = yield [Run(spec, choice.setting_of(seed), seed, "more seeds") for seed in missing]
        lanes |= dict(zip(missing, trained, strict=True))
    chosen = [lanes[seed] for seed in new]
    scores = [*arm.scores, *session.score(spec, chosen, "test")]
    log.note(f"{spec.name}: test scores {', '.join(map(number, scores))}")
    return Arm(spec, choice, [*arm.lanes, *chosen], scores)


def _tuned(
    session: Training[Spec, Trained], spec: Spec, seeds: Sequence[int]
) -> Asking[Run[Spec], Trained, tuple[Choice, dict[int, Trained]]]:
    """The tuner's choice, and for each seed the lane of its best trial. The other lanes are let go."""
    search, best = spec.tuner.search(spec.space, seeds, spec.higher_is_better), dict[int, tuple]()
    try:
        proposals = next(search)
        session.log.phase("tune", spec.role)
        while True:
            results = yield from _round(session, spec, proposals)
            for trial, lanes in results:
                for lane in (lane for lane in lanes if lane.seed in seeds and trial.share == 1):
                    so_far = best.setdefault(lane.seed, (trial, lane))[0]
                    if ranked([so_far, trial], spec.higher_is_better)[0] is trial:
                        best[lane.seed] = trial, lane
            proposals = search.send([trial for trial, _ in results])
    except StopIteration as stop:
        choice: Choice = stop.value
    for seed, setting in choice.by_seed.items() or [(None, choice.typical)]:
        session.log.note(f"{spec.name}: {'' if seed is None else f'seed {seed} '}chose {settings(setting)}")
    return choice, {seed: lane for seed, (_, lane) in best.items()}


def _round(
    session: Training[Spec, Trained], spec: Spec, proposals: list[Proposal]
) -> Asking[Run[Spec], Trained, list[tuple[Trial, list[Trained]]]]:
    """Each proposal as a trial, with its lanes. A round is scored on one split."""
    lanes = yield [
        Run(spec, each.setting, seed, each.stage, each.share) for each in proposals for seed in each.seeds
    ]
    scored, results = zip(lanes, session.score(spec, lanes, proposals[0].split), strict=True), []
    for each in proposals:
        own, scores = zip(*itertools.islice(scored, len(each.seeds)), strict=True)
        trial = session.as_ranked(spec, Trial(**vars(each), scores=scores), own)
        session.log.trial(spec.role, trial)
        if len(trial.seeds) > 1:
            session.log.note(f"  {settings(trial.setting)}: {trial.split} {number(trial.mean)}")
        results.append((trial, list(own)))
    return results
