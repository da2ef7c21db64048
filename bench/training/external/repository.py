"""What the kit asks of git. Nothing here writes to the user's tree, index or refs."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import InputError

# A hook sets these, and they would turn a command in the copy upon the user's repository.
GIT_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_SUBMODULE = "160000"
_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")  # in the folder of one


@dataclass(frozen=True)
class Diff:
    """The working tree against a commit."""

    files: list[str]  # from the root; those of a submodule by their own paths
    summary: list[str]  # a line for each file


def root_of(folder: Path) -> Path | None:
    """None outside a repository."""
    if not any(os.path.lexists(each / ".git") for each in (folder, *folder.parents)):
        return None
    return Path(_git(folder, "rev-parse", "--show-toplevel").rstrip("\n")).resolve()


def tracked(root: Path) -> list[Path]:
    return [root / name for name in _names(root, "ls-files", "--recurse-submodules")]


def new_code(root: Path) -> list[str]:
    """The Python files that git would show as new. What it ignores is generated, or this machine's."""
    names = _names(root, "ls-files", "--others", "--exclude-standard", "*.py")
    folders = {folder for name in names for folder in Path(name).parents[:-1]}
    installed = {each for each in folders if any((root / each / mark).exists() for mark in _ENVIRONMENT)}
    return [name for name in names if installed.isdisjoint(Path(name).parents)]


def modules_among(files: Iterable[str], trees: Sequence[Path]) -> dict[str, str]:
    """Python files by each name under which they could have been installed.

    `data/datasets.py` is `data.datasets`, and no copy of the library `datasets`.
    """

    def has(folder: Path, *names: str) -> bool:
        return any((tree / folder / name).exists() for tree in trees for name in names)

    found = {}
    for file in filter(lambda name: name.endswith(".py"), files):
        module = Path(file.removesuffix(".py").removesuffix("/__init__"))
        for start in module.parents:
            parts = module.relative_to(start).parts
            is_top = start.name in ("", "src") or has(start, "pyproject.toml", "setup.py")
            if is_top or (has(start / parts[0], "__init__.py") and not has(start, "__init__.py")):
                found[".".join(parts)] = file
    return found


def commit_of(root: Path, revision: str) -> str:
    try:
        return _git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()
    except InputError:
        raise InputError(
            f"{revision!r} is no revision of the repository in {root}. Give a commit, a branch or HEAD."
        ) from None


def diff_of(root: Path, commit: str) -> Diff:
    with tempfile.TemporaryDirectory() as scratch:  # `git diff` refreshes the index that it reads
        index = root / _git(root, "rev-parse", "--git-path", "index").rstrip("\n")
        copy = str(shutil.copy2(index, scratch)) if index.is_file() else f"{scratch}/index"
        lines = _names(root, "diff", "--numstat", "--no-renames", commit, "--", GIT_INDEX_FILE=copy)
    files, summary, submodules = [], [], _submodules(root, commit)
    for added, removed, name in (line.split("\t", 2) for line in lines):
        inner = diff_of(root / name, submodules[name]) if name in submodules else None
        files += [f"{name}/{each}" for each in inner.files] if inner else [name]
        own = [f"{name} (binary)" if added == "-" else f"{name} (+{added} -{removed})"]
        summary += [f"{name}/{each}" for each in inner.summary] if inner else own
    new = [name for name in new_code(root) if name not in files]
    return Diff(files + new, summary + [f"{name} (new)" for name in new])


def copy_revision(root: Path, commit: str, copy: Path) -> None:
    """A clean checkout, with links to what git does not track, so that data is still found."""
    _git(root, "clone", "--quiet", "--shared", "--no-checkout", "--", str(root), str(copy))
    objects = root / _git(root, "rev-parse", "--git-path", "objects").rstrip("\n")
    (copy / ".git/objects/info/alternates").write_bytes(bytes(objects))  # a shallow one is not shared
    _git(copy, "-c", f"core.hooksPath={os.devnull}", "checkout", "--quiet", "--detach", commit)
    for name, recorded in _submodules(root, commit).items():
        copy_revision(root / name, recorded, copy / name)
    of_the_idea = {root / name for name in new_code(root)}
    holding_it = {folder for file in of_the_idea for folder in file.parents}

    def bring(source: Path) -> None:
        target = copy / source.relative_to(root)
        if source.name == "__pycache__" or source in of_the_idea:
            return
        if source in holding_it or (target.is_dir() and not target.is_symlink() and source.is_dir()):
            for inner in source.iterdir():
                bring(inner)
        elif not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            # Python would follow a script's link, and import from beside the original.
            shutil.copy2(source, target) if source.suffix == ".py" else target.symlink_to(source)

    for name in _names(root, "ls-files", "--others", "--directory"):
        bring(root / name)


def _submodules(root: Path, commit: str) -> dict[str, str]:
    """Those that are checked out, each with the commit that this one records for it."""
    entries = (line.split("\t", 1) for line in _names(root, "ls-tree", "-r", commit))
    return {
        name: facts.split()[2]
        for facts, name in entries
        if facts.startswith(_SUBMODULE) and os.path.lexists(root / name / ".git")
    }


def _names(root: Path, command: str, *arguments: str, **variables: str) -> list[str]:
    return _git(root, command, "-z", *arguments, **variables).split("\0")[:-1]


def _git(folder: Path, *arguments: str, **variables: str) -> str:
    environment = {name: value for name, value in os.environ.items() if name not in GIT_VARIABLES}
    environment |= {"GIT_OPTIONAL_LOCKS": "0", **variables}
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError as error:
        raise InputError(
            f"Cannot run git, which tells what the repository tracks: {error.strerror}."
        ) from None
    if done.returncode:
        raise InputError(f"git failed in {folder}: {done.stderr.decode(errors='replace').strip()[-500:]}")
    return os.fsdecode(done.stdout)
