"""Users' paths, and files that are written whole or not at all."""

import os
import secrets
from pathlib import Path


def user_path(path: str | os.PathLike[str]) -> Path:
    """With `~` expanded. An unknown user's stays as it is, as in a shell, where pathlib would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def partial_for(path: Path) -> Path:
    """A hidden name beside it, for a file that is about to be renamed or removed."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")


def write_whole(path: Path, content: bytes) -> None:
    partial = partial_for(path)
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
