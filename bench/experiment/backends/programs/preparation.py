"""Makes a plan's arms ready to run: freezes the user's tree, and derives the baseline's from it."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench.core.errors import InputError
from bench.core.files import user_path
from bench.experiment.backends.programs.backend import NamedProgram, ProgramBackend, ProgramPlan
from bench.training.cache import COMPILED, RESULTS, section_folder
from bench.training.external import repository
from bench.training.external.arms import CommandArm, ExternalArm, FunctionArm
from bench.training.external.inputs import Inputs
from bench.training.external.replacements import Replacement, Rewrite
from bench.training.external.scratch import making_copies, scratch_folder
from bench.training.external.snapshot import Snapshot, Trees, differing, snapshot_of
from bench.training.external.template import Template
from bench.training.external.watching import OwnCode

SNAPSHOTS = "revisions"  # the cache's section for those that other machines must see


@dataclass(frozen=True)
class Prepared:
    baseline: ExternalArm
    idea: ExternalArm
    commit: str | None = None
    diff: Sequence[str] = ()
    patch: str = ""
    tracked: frozenset[str] = frozenset()  # the files that a revision decides

    @property
    def source(self) -> list[dict[str, str]]:
        """The hashes of each command's source files, whether or not a run reads them."""
        trees = [arm.snapshot.files for arm in (self.baseline, self.idea) if isinstance(arm, CommandArm)]
        return [
            {
                name: each.digest
                for name, each in files.items()
                if name in self.tracked or name.endswith(".py")
            }
            for files in trees
        ]


@contextlib.contextmanager
def prepared(plan: ProgramPlan, may_be_same: bool = False) -> Iterator[Prepared]:
    if callable(theirs := plan.baseline.program) and callable(ours := plan.idea.program):
        yield Prepared(FunctionArm(plan.baseline.name, theirs), FunctionArm(plan.idea.name, ours))
        return
    with scratch_for(plan.backend.launch is not None) as scratch:
        with making_copies(scratch.parent):
            arms = _commands(plan, scratch, may_be_same)
        yield arms


def scratch_for(is_launched: bool) -> contextlib.AbstractContextManager[Path]:
    """A folder for snapshots, which a launcher's other machines can see."""
    return scratch_folder(section_folder(SNAPSHOTS) if is_launched else None)


def _commands(plan: ProgramPlan, scratch: Path, may_be_same: bool) -> Prepared:
    backend, home = plan.backend, Path.cwd().resolve()
    root = repository.root_of(home)
    for path in backend.watch:
        if not os.path.exists(user_path(path)):
            raise InputError(f"Cannot watch {path}: there is no such file or folder.")
    if trees := backend.trees:
        arms = _in_two_trees(plan.baseline, plan.idea, backend, trees)
        return Prepared(*arms, diff=trees.summary, patch=trees.patch, tracked=frozenset(trees.idea.files))
    tracked = frozenset(repository.tracked(root) if root else ())
    if backend.against is None:
        tree = frozen_tree(backend, scratch, root)
        one, other = (command_arm(backend, spec, tree) for spec in (plan.baseline, plan.idea))
        return Prepared(one, other, tracked=tracked)
    if root is None:
        raise InputError(
            f"{home} is in no git repository, so there is no revision {backend.against!r} to run."
        )
    commit = repository.commit_of(root, backend.against)
    diff, shared = repository.diff_of(root, commit, scratch), _shared(backend)
    in_common = [name for name in diff.before if any(map((root / name).is_relative_to, shared))]
    for name in filter(lambda name: name.endswith(".py"), in_common):
        raise InputError(f"The edit changes {name}, but --share gives both arms the same. Share less.")
    diff = diff.without(in_common)
    if not (may_be_same or diff.before) and _words(plan.baseline) == _words(plan.idea):
        raise InputError(
            f"The working tree is the same as {backend.against}, so both arms would run one program. "
            "Make the edit first, or name an earlier revision. A new file that is not Python reaches both "
            "arms, until `git add` makes it part of the edit."
        )
    ours = frozen_tree(backend, scratch, root, list(diff.before))
    theirs = replace(ours.with_entries(diff.before), git=repository.stand_in(root, commit, scratch / "then"))
    named = replace(plan.baseline, name=f"commit {commit[:7]}")
    arms = _in_two_trees(named, plan.idea, backend, Trees(theirs, ours, ours), list(diff.before))
    patch = backend.secrets.scrubbed(diff.patch)
    return Prepared(*arms, commit, diff.summary, patch, tracked.union(diff.before))


def _in_two_trees(
    baseline: NamedProgram,
    idea: NamedProgram,
    backend: ProgramBackend,
    trees: Trees,
    edited: Sequence[str] = (),
) -> tuple[CommandArm, CommandArm]:
    """Two arms, each confined to its own tree. `edited` adds changed links and data, which are not frozen."""
    changed = sorted({*edited, *differing(trees.baseline, trees.idea)})
    modules = repository.modules_among(changed, {*trees.baseline.files, *trees.idea.files})
    in_python = [name.endswith(".py") for name in changed]

    def arm(spec: NamedProgram, own: Snapshot, other: Snapshot) -> CommandArm:
        is_python = any(re.search(r"python|\.py\b", word) for word in _words(spec))
        forbidden = [] if own is trees.present else sorted({*edited, *differing(own, trees.present)})
        code = OwnCode(forbidden, modules, must_load=any(in_python) and (is_python or all(in_python)))
        extra = sorted(own.files.keys() - other.files.keys())
        return replace(command_arm(backend, spec, own), code=code, particular=extra)

    return arm(baseline, trees.baseline, trees.idea), arm(idea, trees.idea, trees.baseline)


def frozen_tree(
    backend: ProgramBackend,
    scratch: Path,
    repo: Path | None,
    changed: Sequence[str] = (),
    apart: Sequence[Path] = (),
) -> Snapshot:
    """Takes a snapshot of the repository, or else the working folder, into `scratch`, leaving out `apart`."""
    home = Path.cwd().resolve()
    root, shared = repo or home, _shared(backend)
    if above := [path for path in shared if home.is_relative_to(path)]:
        raise InputError(f"--share {above[0]} holds the program itself. Name only what runs may write to.")
    for text, path in zip(backend.share, shared, strict=True):
        if not os.path.lexists(path) and (text.endswith(("/", os.sep)) or not path.suffix):
            path.mkdir(parents=True)
    replaced = [_name(each.file, root) for each in map(Replacement.parse, backend.replace)]
    here = (home.relative_to(root) / "_").as_posix()  # so that the working folder is never a link
    own = [section_folder(name).resolve() for name in (COMPILED, RESULTS, SNAPSHOTS)]
    source = frozenset(repository.tracked(root) if repo else ())
    snapshot = snapshot_of(
        root, scratch / "objects", source, {*changed, *replaced, here}, [scratch, *shared, *own, *apart]
    )
    return replace(
        snapshot, git=repo and repository.stand_in(root, repository.head_of(root), scratch / "now")
    )


def command_arm(backend: ProgramBackend, spec: NamedProgram, snapshot: Snapshot) -> CommandArm:
    """An arm that runs a snapshot with the backend's options."""
    by_file: dict[str, list[Replacement]] = {}
    for each in map(Replacement.parse, backend.replace):
        if (name := _name(each.file, snapshot.root)) not in snapshot.files:
            raise InputError(
                f"Cannot replace in {each.file}: {spec.name} has no such file in {snapshot.root}."
            )
        by_file.setdefault(name, []).append(each)
    whose = f"{spec.name}'s" if backend.against or backend.trees else "the file"
    return CommandArm(
        name=spec.name,
        template=Template(_words(spec)),
        snapshot=snapshot,
        folder=Path.cwd().resolve().relative_to(snapshot.root).as_posix(),
        inputs=inputs_of(backend, snapshot),
        rewrites={
            name: Rewrite.of(snapshot.content(name), wanted, whose, backend.secrets)
            for name, wanted in by_file.items()
        },
        results=backend.read,
        shared=_shared(backend),
        secrets=backend.secrets,
    )


def inputs_of(backend: ProgramBackend, snapshot: Snapshot) -> Inputs:
    ignored, watched = ([str(_located(path)) for path in paths] for paths in (backend.ignore, backend.watch))
    return Inputs(snapshot, ignored, watched)


def _words(spec: NamedProgram) -> tuple[str, ...]:
    return Template.parse(str(spec.program)).words


def _shared(backend: ProgramBackend) -> list[Path]:
    return list(map(_located, backend.share))


def _located(text: str) -> Path:
    """An absolute path without `..`. Its last part may still be a link."""
    path = Path(os.path.normpath(Path.cwd().resolve() / user_path(text)))
    return path.parent.resolve() / path.name


def _name(file: str, root: Path) -> str:
    path = _located(file).resolve()
    if not path.is_relative_to(root):
        raise InputError(f"Cannot replace in {file}: it lies outside {root}, of which each run has a copy.")
    return path.relative_to(root).as_posix()
