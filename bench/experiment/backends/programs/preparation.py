"""Makes a plan's arms ready to run: notes their files, and copies the baseline's revision."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench.core.errors import InputError
from bench.core.files import user_path
from bench.experiment.backends.programs.backend import NamedProgram, ProgramPlan
from bench.training.external import repository, watched
from bench.training.external.arms import CommandArm, ExternalArm, FunctionArm, ImportGuard
from bench.training.external.template import Template


@dataclass(frozen=True)
class Prepared:
    baseline: ExternalArm
    idea: ExternalArm
    commit: str | None = None
    diff: Sequence[str] = ()


@contextlib.contextmanager
def prepared(plan: ProgramPlan, scratch: Path | None = None) -> Iterator[Prepared]:
    """`scratch` is where a revision is copied, if other machines must see that."""
    if callable(theirs := plan.baseline.program) and callable(ours := plan.idea.program):
        yield Prepared(FunctionArm(plan.baseline.name, theirs), FunctionArm(plan.idea.name, ours))
        return
    home = Path.cwd().resolve()
    root = repository.root_of(home)
    for path in plan.backend.watch:
        if not os.path.exists(user_path(path)):
            raise InputError(f"Cannot watch {path}: there is no such file or folder.")
    if plan.backend.against is not None and root is None:
        raise InputError(
            f"{home} is in no git repository, so there is no revision {plan.backend.against!r} to run."
        )
    commit = root and plan.backend.against is not None and repository.commit_of(root, plan.backend.against)
    named = [
        each
        for spec in (plan.baseline, plan.idea)
        for each in watched.mentions(_template(spec), plan.backend.grid)
    ]
    with watched.outputs_among(home, named) as outputs, contextlib.ExitStack() as stack:
        if not (root and commit):
            baseline, idea = (
                _arm(plan, spec, outputs, home, root, root) for spec in (plan.baseline, plan.idea)
            )
            yield Prepared(baseline, idea)
            return
        if scratch:
            scratch.mkdir(parents=True, exist_ok=True)
        made = tempfile.TemporaryDirectory(prefix="pairedbench-", dir=scratch, ignore_cleanup_errors=True)
        place = Path(stack.enter_context(made)).resolve()
        copy, diff = place / "revision" / root.name, repository.diff_of(root, commit)
        idea = _arm(plan, plan.idea, outputs, home, root, root, diff.files)
        repository.copy_revision(root, commit, copy)
        baseline = _arm(plan, replace(plan.baseline, name=f"commit {commit[:7]}"), outputs, home, root, copy)
        baseline.folder.mkdir(parents=True, exist_ok=True)
        modules = repository.modules_among(diff.files, [root, copy])
        in_python = [name.endswith(".py") for name in diff.files]

        def guarded(arm: CommandArm) -> CommandArm:
            is_python = any(re.search(r"python|\.py\b", word) for word in arm.template.words)
            must_load = any(in_python) and (is_python or all(in_python))
            return replace(
                arm, guard=replace(arm.guard, changed=diff.files, modules=modules, must_load=must_load)
            )

        yield Prepared(guarded(baseline), guarded(idea), commit, diff.summary)


def _template(spec: NamedProgram) -> Template:
    return Template.parse(str(spec.program))


def _arm(
    plan: ProgramPlan,
    spec: NamedProgram,
    outputs: set[watched.Mention],
    home: Path,
    root: Path | None,
    own: Path | None,
    changed: Sequence[str] = (),
) -> CommandArm:
    """`root` is the user's repository, and `own` the one that this arm runs in. `changed` is watched too."""

    def twin(name: str | Path) -> Path:
        path = watched.located(home, name)
        if root and own and path.is_relative_to(root) and not path.is_relative_to(own):
            return own / path.relative_to(root)
        return path

    def moved(word: str) -> str:
        """An absolute path into the tree must lead to the copy, and a relative one out of it must not."""
        option, sign, name = word.rpartition("=")
        is_inside = twin(name) != watched.located(home, name)
        if (
            Path(name).is_absolute()
            and is_inside
            and os.path.exists(twin(name))
            and not _is_shared(twin(name), own)
        ):
            return f"{option}{sign}{twin(name)}"
        return f"{option}{sign}{home / name}" if name.startswith("..") and not is_inside else word

    template, folder = _template(spec), twin(".")
    inputs = [each for each in watched.mentions(template, plan.backend.grid) if each not in outputs]
    named = set(map(twin, [*watched.named_files(home, inputs), *watched.named_files(folder, inputs)]))
    files = watched.with_imports(folder, named) | set(repository.tracked(own) if own else ())
    ignored = [twin(user_path(path)) for path in plan.backend.ignore]
    files |= {file for path in plan.backend.watch for file in watched.files_under(twin(user_path(path)))}
    files |= {(own or home) / name for name in changed}
    words = {word: moved(word) for word in template.words} if own != root else {}
    guard, seen = ImportGuard(root or home, own or home), watched.Watched(own or home, home, files, ignored)
    return CommandArm(spec.name, template, home, seen, folder, guard, words)


def _is_shared(path: Path, copy: Path | None) -> bool:
    """Whether it is in what the copy only links to, as the Python of a virtual environment is."""
    return not (copy and path.resolve().is_relative_to(copy))
