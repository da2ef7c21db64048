"""What one command of the gate works with: the tree as it found it, the ledger, and their versions."""

import contextlib
import functools
import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bench.core.record import Json
from bench.experiment.arm import ArmSpec
from bench.experiment.backends.interface import Session
from bench.experiment.plan import Plan
from bench.experiment.progress import ProgressLog
from bench.experiment.tuning.given import Inherited
from bench.training.external import repository
from bench.training.external.repository import Entry
from bench.training.external.snapshot import Snapshot, Trees
from bench.workflows.gate import versions
from bench.workflows.gate.folder import LedgerFolder
from bench.workflows.gate.ledger import Rules, Version, differences
from bench.workflows.gate.subject import Subject

# Small enough for a program that multiplies its seed by a thousand.
SEEDS = range(100_000, 1_000_000)
PATIENCE, LEAST_TIMEOUT = 10, 60.0  # a run hangs after so many times the incumbent's slowest, and seconds

draw = random.SystemRandom()  # so that no proposer can foresee a seed


@dataclass(frozen=True)
class Candidate:
    version: Version
    protected: Mapping[str, str]
    commit: str = ""  # in a replay
    other_data: Collection[str] = ()  # files outside the version, in which its revision differs from the tree


@dataclass(frozen=True)
class Workspace:
    folder: LedgerFolder
    rules: Rules
    subject: Subject
    present: Snapshot
    log: ProgressLog

    def candidate(self, revision: str | None = None) -> Candidate:
        """The present tree, or that of a revision."""
        entries: Mapping[str, Entry | None] = {}
        if (root := self.folder.repository) and revision:
            commit = repository.commit_of(root, revision)
            entries = repository.diff_of(root, commit, self.present.objects.parent).before
        candidate = self._candidate(self.present.with_entries(entries), entries)
        return replace(candidate, other_data=entries.keys() - candidate.version.keys())

    @functools.cached_property
    def present_candidate(self) -> Candidate:
        """The present tree, for which git is asked and the protected files are hashed once."""
        return self.candidate()

    def incumbent_with(self, texts: Mapping[str, str]) -> Candidate:
        """The incumbent, with these texts for some of its files."""
        version = self.folder.ledger.version
        modes = {name: file.mode for name, file in version.items()}
        entries = {name: Entry(text.encode(), modes.get(name, 0o644), False) for name, text in texts.items()}
        return self._candidate(self.tree_of(version).with_entries(entries), {*version, *entries})

    def tree_of(self, version: Version) -> Snapshot:
        """The present tree with this version's code and configuration."""
        entries: dict[str, Entry | None] = {}
        for name in differences(self.present_candidate.version, version):
            if file := version.get(name):
                frozen = self.present.objects / file.digest
                content = frozen.read_bytes() if frozen.exists() else self.folder.content(name, file)
                entries[name] = Entry(content, file.mode, is_link=False)
            else:
                entries[name] = None
        return self.present.with_entries(entries)

    def trees(self, old: Version, new: Version) -> Trees:
        return versions.trees_of(self.tree_of(old), self.tree_of(new), self.present)

    def fingerprints(self, version: Version, names: Collection[str]) -> dict[str, str]:
        return self.subject.fingerprints(self.tree_of(version), version, names)

    @contextlib.contextmanager
    def planned(self, trees: Trees, timeout: float | None, is_ordinary: bool = False) -> Iterator[Plan]:
        with self.subject.planned(trees, timeout, is_ordinary) as plan:
            yield named(plan, "the incumbent", "the candidate")

    @contextlib.contextmanager
    def opened(self, plan: Plan) -> Iterator[tuple[Session, Sequence[ArmSpec]]]:
        """A session with its two arms, checked."""
        with self.log.shown(), plan.backend.open(plan, self.log) as session:
            yield session, session.check()

    @property
    def timeout(self) -> float:
        slowest = max((run.seconds for each in self.folder.ledger.incumbents for run in each.runs), default=0)
        return self.rules.options.get("timeout") or max(round(PATIENCE * slowest), LEAST_TIMEOUT)

    def _candidate(self, tree: Snapshot, added: Collection[str]) -> Candidate:
        """The candidate in a tree. The files in `added` count even if git ignores them now."""
        root = self.folder.repository
        return Candidate(
            versions.version_of(
                tree, repository.unignored(root) | {*added} if root else None, self.rules.editable
            ),
            versions.protected_in(tree, self.present, self.rules.protect),
        )


def inheriting(plan: Plan, theirs: Json, ours: Json) -> Plan:
    """The plan with each arm held to a setting, and not tuned."""
    return replace(
        plan, other_tuners={("baseline", None): Inherited(theirs), ("idea", None): Inherited(ours)}
    )


def named(plan: Plan, baseline: str, idea: str) -> Plan:
    return replace(plan, baseline=replace(plan.baseline, name=baseline), idea=replace(plan.idea, name=idea))


def fresh_seeds(count: int, used: Collection[int] = ()) -> list[int]:
    return [seed for seed in draw.sample(SEEDS, count + len(used)) if seed not in used][:count]
