"""Installs the guard in `inside/` for a run, and reads its records afterwards."""

import compileall
import contextlib
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.training.external.inputs import Opened
from bench.training.external.inside import guard
from bench.training.external.inside.paths import is_under
from bench.training.external.working_copy import WorkingCopy

_FOLDER, _PACKAGE = "guard", "_pairedbench"
_START = (
    f"import os, {_PACKAGE}.guard\n{_PACKAGE}.guard.install(os.path.dirname(os.path.abspath(__file__)))\n"
)


@dataclass(frozen=True)
class OwnCode:
    """The rules that keep an arm from running another arm's code."""

    forbidden: Sequence[str] = ()  # files of the user's tree that the arm has in another version
    modules: Mapping[str, str] = field(default_factory=dict)
    must_load: bool = False  # whether a run is refused if none of its Python processes loaded the guard


def install(copy: WorkingCopy, code: OwnCode) -> Path:
    """Prepares the folder that goes first on a run's PYTHONPATH, and returns it."""
    folder, tree = copy.place / _FOLDER, copy.snapshot.root
    if not folder.exists():
        shutil.copytree(Path(guard.__file__).parent, folder / _PACKAGE, ignore=lambda *_: ["__pycache__"])
        (folder / "sitecustomize.py").write_text(_START, encoding="utf-8")
        compileall.compile_dir(folder, quiet=2)
    is_safe = str(tree) in copy.covered or is_under(str(copy.place), str(tree))
    facts = {
        "place": str(copy.place),
        "tree": str(tree),
        "own": str(copy.root),
        "shared": [*copy.shared, *copy.snapshot.environments.values()],
        "unprotected": [] if is_safe else [str(tree)],
        "linked": [copy.path_of(name) + os.sep for name in copy.snapshot.data],
        "forbidden": [str(tree / name) for name in code.forbidden],
        "modules": code.modules,
    }
    (folder / guard.FACTS).write_text(json.dumps(facts), encoding="utf-8")
    for name in (guard.OPENED, guard.REFUSED):
        (folder / name).unlink(missing_ok=True)
    return folder


def objection(folder: Path, code: OwnCode, has_failed: bool) -> str:
    """The reason why a run is invalid, as the rest of a sentence about its arm. Empty for a valid run."""
    if (refused := folder / guard.REFUSED).exists():
        return refused.read_text(encoding="utf-8")
    if code.must_load and not has_failed and not (folder / guard.OPENED).exists():
        return (
            "may not be running its own code: its imports cannot be checked, since the command ignores "
            "PYTHONPATH. Leave out -I, -E and -S, and let a wrapper add to that variable and not replace it"
        )
    return ""


def opened(copy: WorkingCopy) -> Opened:
    folder, lines = copy.place / _FOLDER, []
    with contextlib.suppress(OSError):  # no Python process loaded the guard
        lines = (folder / guard.OPENED).read_bytes().split(b"\n")[:-1]
    read, written, read_back = dict[str, int](), set[str](), set[str]()
    for file, modified in map(json.loads, lines):
        if modified is None:
            written.add(file)
        elif file in written:
            read_back.add(file)
        else:
            read.setdefault(file, modified)
    inside = {file for file in written if is_under(file, str(copy.place))}
    return Opened(read, written - inside, read_back, inside)
