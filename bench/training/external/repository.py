"""Queries to git. Nothing here writes to the user's tree, index or refs."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import InputError

# A git hook sets these, and they would point a command in the working copy at the user's repository.
GIT_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_SUBMODULE = "160000"
_LINK = "120000"
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")  # in the folder of a virtual or conda environment
LONGEST_PATCH = 2_000_000  # characters


@dataclass(frozen=True)
class Entry:
    """A file of a revision, as a checkout in the user's repository would write it."""

    content: bytes
    mode: int
    is_link: bool


@dataclass(frozen=True)
class Diff:
    """The working tree against a commit."""

    # Each file that differs as the commit has it, or None where it is new. Submodules are looked into.
    before: dict[str, Entry | None]
    summary: list[str]  # a line for each file
    patch: str

    def without(self, names: Collection[str]) -> "Diff":
        summary = [line for line in self.summary if line.rpartition(" (")[0] not in names]
        return Diff(
            {name: each for name, each in self.before.items() if name not in names}, summary, self.patch
        )


def root_of(folder: Path) -> Path | None:
    """The root of the repository that holds a folder, or None outside a repository."""
    if not any(os.path.lexists(each / ".git") for each in (folder, *folder.parents)):
        return None
    return Path(_git(folder, "rev-parse", "--show-toplevel").rstrip("\n")).resolve()


def tracked(root: Path) -> list[str]:
    return _names(root, "ls-files", "--recurse-submodules")


def unignored(root: Path) -> set[str]:
    """The files that git tracks, or would show as new."""
    return {*tracked(root), *_names(root, "ls-files", "--others", "--exclude-standard")}


def own_folder(root: Path) -> Path:
    """The `.git` of this working tree, which neither a reset nor a clean touches."""
    return Path(_git(root, "rev-parse", "--absolute-git-dir").rstrip("\n"))


def new_code(root: Path) -> list[str]:
    """The untracked Python files. Those that git ignores are left out, as generated or local."""
    names = _names(root, "ls-files", "--others", "--exclude-standard", "*.py")
    folders = {folder for name in names for folder in Path(name).parents[:-1]}
    installed = {each for each in folders if any((root / each / mark).exists() for mark in ENVIRONMENT_MARKS)}
    return [name for name in names if installed.isdisjoint(Path(name).parents)]


def modules_among(files: Iterable[str], others: Collection[str]) -> dict[str, str]:
    """Maps each module name that a Python file could have to the file. `others` are the tree's files.

    `data/datasets.py` is `data.datasets`, and no copy of the library `datasets`.
    """

    def has(folder: Path, *names: str) -> bool:
        return any((folder / name).as_posix() in others for name in names)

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


def commits_between(root: Path, first: str, last: str) -> list[tuple[str, str]]:
    """Each commit after `first` up to `last`, with its subject. A merge counts as one commit."""
    span = f"{commit_of(root, first)}..{commit_of(root, last)}"
    lines = _names(root, "log", "--first-parent", "--reverse", "--no-show-signature", "--format=%H %s", span)
    return [(commit, subject) for commit, _, subject in (line.partition(" ") for line in lines)]


def head_of(root: Path) -> str:
    """The commit that is checked out. Empty before the first."""
    return _git(root, "rev-parse", "--revs-only", "HEAD").strip()


def diff_of(root: Path, commit: str, place: Path, prefix: str = "") -> Diff:
    """The working tree's differences from a commit.

    Temporary files go within `place`. `prefix` is a submodule's path in its repository.
    """
    with tempfile.TemporaryDirectory(dir=place) as scratch:
        # `git diff` refreshes the index that it reads, and `git add` writes an empty object.
        index, objects = (_own_path(root, name) for name in ("index", "objects"))
        (apart := Path(scratch, "objects")).mkdir()
        _borrow_objects(apart, objects)
        copy = str(shutil.copy2(index, scratch)) if index.is_file() else f"{scratch}/index"
        variables = {"GIT_INDEX_FILE": copy, "GIT_OBJECT_DIRECTORY": str(apart), "GIT_LITERAL_PATHSPECS": "1"}
        if new := new_code(root):
            quietly = ("-c", "core.splitIndex=false", "-c", f"core.hooksPath={os.devnull}")
            _git(root, *quietly, "add", "--intent-to-add", "--", *new, **variables)
        options = ("--no-renames", "--no-ext-diff", "--no-textconv", "--no-color")
        lines = _names(root, "diff", "--numstat", *options, commit, "--", **variables)
        form = (f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}", "--ignore-submodules", "--unified=3")
        patches = (
            _git(root, "diff", *options, *form, *more, commit, "--", **variables)
            for more in (["--binary"], [])
        )
        patch = next((each for each in patches if len(each) <= LONGEST_PATCH), "")
    modes = {name: facts.split()[0] for name, facts in _listing(root, commit).items()}
    before, summary, submodules = dict[str, Entry | None](), list[str](), _submodules(root, commit)
    for added, removed, name in (line.split("\t", 2) for line in lines):
        if name in submodules:
            inner = diff_of(root / name, submodules[name], place, f"{prefix}{name}/")
            before, summary, patch = before | inner.before, summary + inner.summary, patch + inner.patch
        elif modes.get(name) != _SUBMODULE:
            before[prefix + name] = _entry(root, commit, name, modes[name]) if name in modes else None
            change = "new" if name in new else "binary" if added == "-" else f"+{added} -{removed}"
            summary.append(f"{prefix}{name} ({change})")
    return Diff(before, summary, patch)


def stand_in(root: Path, commit: str, folder: Path) -> Path:
    """Makes a `.git` at this commit that borrows the user's objects, so that runs never write to theirs."""
    form = ["--object-format=sha256"] * (len(commit) == 64)
    _git(root, "init", "--quiet", "--template=", *form, "--", str(folder))
    _borrow_objects((own := folder / ".git") / "objects", _own_path(root, "objects"))
    refs = _git(root, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags")
    (own / "packed-refs").write_bytes(os.fsencode(refs))
    if (shallow := _own_path(root, "shallow")).is_file():
        shutil.copy(shallow, own)
    if commit:
        (own / "HEAD").write_bytes(f"{commit}\n".encode())
        _git(folder, "read-tree", commit)
    return own


def _entry(root: Path, commit: str, name: str, mode: str) -> Entry:
    """A file of a commit, passed through the repository's filters, such as LFS and `core.autocrlf`."""
    content = _git(root, "cat-file", "blob" if mode == _LINK else "--filters", f"{commit}:{name}")
    return Entry(content.encode(errors="surrogateescape"), int(mode, 8) & 0o777, mode == _LINK)


def _own_path(root: Path, name: str) -> Path:
    return root / _git(root, "rev-parse", "--git-path", name).rstrip("\n")


def _borrow_objects(own: Path, theirs: Path) -> None:
    (own / "info").mkdir(exist_ok=True)
    (own / "info/alternates").write_bytes(bytes(theirs))


def _listing(root: Path, commit: str) -> dict[str, str]:
    """The mode, kind and object of each of a commit's files."""
    entries = (line.split("\t", 1) for line in _names(root, "ls-tree", "-r", commit))
    return {name: facts for facts, name in entries}


def _submodules(root: Path, commit: str) -> dict[str, str]:
    """The submodules that are checked out, each with the commit that this one records for it."""
    return {
        name: facts.split()[2]
        for name, facts in _listing(root, commit).items()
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
    return done.stdout.decode(errors="surrogateescape")
