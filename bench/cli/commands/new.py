"""`python -m bench new NAME`: writes an idea that works, to be edited into yours."""

import argparse
import errno
import json
import sys
from pathlib import Path

from bench.core import catalog
from bench.core.errors import InputError
from bench.core.files import user_path
from bench.core.text import plain, quoted

KINDS = ("model", "optimizer", "loss")  # each with a file in templates/
# Python looks in the working folder first, so a file of such a name would be imported in its place.
_IMPORTED = {"bench", "chex", "equinox", "flax", "hydra", "jax", "jaxlib", "numpy", "omegaconf", "optax"}
_IMPORTED |= {"pandas", "rich", "scipy", "yaml", *sys.stdlib_module_names}


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m bench new", description="Writes a working idea to a new file, for you to edit."
    )
    parser.add_argument(
        "name", metavar="NAME", help="the idea's name or path: models/gated writes models/gated.py"
    )
    parser.add_argument(
        "--kind", choices=KINDS, default=KINDS[0], help="what the idea changes (default: model)"
    )
    given = parser.parse_args(argv)
    path = _path_for(given.name)
    template = (catalog.folder_of("bench") / "templates" / f"{given.kind}.txt").read_text(encoding="utf-8")
    # The name enters the file once, as a string literal, so no name can become code.
    text = template.replace('"NAME"', json.dumps(path.stem, ensure_ascii=False))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _create(path, text)
    except OSError as error:
        if isinstance(error, FileExistsError) and error.filename == str(path):
            raise InputError(f"{path} exists already, and is left as it is. Choose another name.") from None
        remedy = (
            "Make room" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Choose another name or folder"
        )
        raise InputError(f"Cannot write {path}: {error.strerror}. {remedy}.") from None
    judge = " judge=steps" * (given.kind == "optimizer")
    print(
        f"Wrote {path}. Edit it, then:\n"
        f"  python -m bench check {quoted(f'idea={path}' if '=' in str(path) else str(path))}\n"
        f"  python -m bench {quoted(f'+idea={path}')} track=dynamics{judge} protocol=quick\n"
        "To see what else an idea can be: python -m bench guide"
    )
    return 0


def _create(path: Path, text: str) -> None:
    """Creates the file whole or not at all, since an empty file would block its name."""
    file = path.open("x", encoding="utf-8")
    try:
        with file:
            file.write(text)
    except BaseException:
        path.unlink()
        raise


def _path_for(name: str) -> Path:
    stem = name.removesuffix(".py")
    if plain(name) != name or not stem.replace("\\", "/").rpartition("/")[2].strip(". "):
        raise InputError(f"{name!r} cannot name a file. Give a name such as gated or models/gated.")
    try:
        path = user_path(f"{stem}.py")
    except RuntimeError:
        raise InputError(f"{name!r} starts with a home folder that does not exist.") from None
    if path.stem in _IMPORTED:
        raise InputError(f"{path.name} would hide the module {path.stem} from Python. Try my_{path.stem}.")
    return path
