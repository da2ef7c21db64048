"""Which files of a tree an edit is made of, which are protected, and the patch between two versions.

The gate keeps code and configuration. Any other file reaches both arms as it is now, so that a change of
data can never pass for a better program.
"""

import difflib
import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from bench.core.files import user_path
from bench.training.external.inputs import Inputs
from bench.training.external.snapshot import Snapshot, Trees, differing, files_under
from bench.workflows.gate.ledger import File, Version

_CODE = "py pyx sh bash c cc cpp cxx h hpp cu cuh rs go jl r lua js ts java scala swift m f90 pl rb awk"
_CONFIGURATION = "yaml yml toml cfg ini conf gin jsonnet"
_SUFFIXES = {f".{each}" for each in f"{_CODE} {_CONFIGURATION}".split()}
# JSON and text may be data, so they need such a word at the end of their name, or as their folder's name.
_SETTINGS = "(conf|configs?|cfg|settings|options|args|(h|hyper)?param(eter)?s)"
_NAMED_AS_SETTINGS = re.compile(rf"(\A|[/_.-]){_SETTINGS}\.(json|txt)\Z|(\A|/)(conf|configs?)/[^/]*\.json\Z")
_LONGEST_PATCH = 200_000  # characters


def version_of(tree: Snapshot, unignored: Collection[str] | None, editable: Sequence[str]) -> Version:
    """The files of a tree that an edit can consist of.

    `unignored` has the files that git does not ignore. Without git it is None, and hidden files are left out.
    """
    named = [located(path) for path in editable]

    def is_editable(name: str) -> bool:
        if any(map((tree.root / name).is_relative_to, named)):
            return True
        is_visible = "/." not in f"/{name}" if unignored is None else name in unignored
        suffix = PurePosixPath(name).suffix.lower()
        is_script = not suffix and tree.content(name).startswith(b"#!")
        return is_visible and (
            suffix in _SUFFIXES or is_script or bool(_NAMED_AS_SETTINGS.search(name.lower()))
        )

    # As in git, only the right to execute counts, so that a checkout under another umask is no edit.
    return {
        name: File(digest=each.digest, mode=0o755 if each.mode & 0o100 else 0o644)
        for name, each in sorted(tree.files.items())
        if is_editable(name)
    }


def protected_in(tree: Snapshot, present: Snapshot, protect: Sequence[str]) -> dict[str, str]:
    """The digest of each protected file. A file that no snapshot freezes is read in place.

    Hidden files within a protected folder do not count, since editors leave them there.
    """
    found: dict[str, str] = {}
    frozen = {tree.root / name: each.digest for name, each in tree.files.items()}
    for path in map(located, protect):
        on_disk = map(Path, filter(os.path.isfile, files_under(str(path))))
        for file in {*(each for each in frozen if each.is_relative_to(path)), *on_disk}:
            name = (file.relative_to(tree.root) if file.is_relative_to(tree.root) else file).as_posix()
            if any(part.startswith(".") for part in file.relative_to(path).parts):
                continue
            if file in frozen:
                found[name] = frozen[file]
            elif name not in present.files:
                with file.open("rb") as stream:
                    found[name] = hashlib.file_digest(stream, "sha256").hexdigest()
    return dict(sorted(found.items()))


def fingerprints_of(names: Iterable[str], inputs: Inputs, tree: Snapshot, version: Version) -> dict[str, str]:
    """The fingerprint of each named input.

    A code file's covers the environment variables that it names. In data, a word such as USER is only a word.
    """
    frozen_data = tree.files.keys() - version.keys()
    return {
        name: tree.files[name].digest if name in frozen_data else inputs.fingerprint(name)
        for name in sorted(names)
    }


def located(path: str) -> Path:
    return user_path(path).resolve()


def trees_of(old: Snapshot, new: Snapshot, present: Snapshot) -> Trees:
    """Two snapshots with their patch, which `git apply` takes unless it was too long to keep whole."""
    patches = {name: list(_patch(name, old, new)) for name in differing(old, new)}

    def count(lines: list[str], sign: str) -> int:
        return sum(line.startswith(sign) for line in lines[2:])

    summary = [f"{name} (+{count(lines, '+')} -{count(lines, '-')})" for name, lines in patches.items()]
    patch = "".join(line for lines in patches.values() for line in lines)
    if len(patch) > _LONGEST_PATCH:
        patch = f"{patch[:_LONGEST_PATCH]}\n(The rest of this patch is left out.)\n"
    return Trees(old, new, present, summary, patch)


def _patch(name: str, old: Snapshot, new: Snapshot) -> Iterator[str]:
    before, after = (
        re.findall(r"[^\n]*\n|[^\n]+", tree.content(name).decode(errors="replace"))
        if name in tree.files
        else []
        for tree in (old, new)
    )
    source, target = (
        f"{side}/{name}" if name in tree.files else "/dev/null" for side, tree in (("a", old), ("b", new))
    )
    for line in difflib.unified_diff(before, after, source, target):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
