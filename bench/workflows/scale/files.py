"""A study's folder, which holds that study and nothing else."""

import json
from pathlib import Path

from bench.core.errors import InputError
from bench.core.files import write_whole
from bench.core.record import dumps
from bench.data.files import decode, read_bytes
from bench.report.files import require_writable
from bench.workflows.scale.page import as_document
from bench.workflows.scale.record import Scaling

RECORD, PAGE = "scaling.json", "scaling.html"


def require_room(folder: Path, study: str) -> None:
    """`confirm` takes every run below a `scaling.json` for a part of that study, so none may be there."""
    require_writable(folder)
    if (folder / RECORD).is_file():
        if _study_in(folder / RECORD) != study:
            raise InputError(
                f"{folder} holds a {RECORD} that is damaged or of another study (the values, the settings "
                "or the code differ). Choose another `out`, or delete that folder."
            )
    elif any(not path.name.startswith(".") for path in folder.glob("*")):
        raise InputError(f"{folder} is not empty, and a scaling study needs its own. Choose another `out`.")


def save(record: Scaling, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / RECORD, dumps(record.to_dict()).encode())
        write_whole(folder / PAGE, as_document(record).encode(errors="backslashreplace"))
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another `out`.") from None


def _study_in(path: Path) -> object:
    try:
        return json.loads(decode(read_bytes(path), RECORD))["provenance"]["study"]
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
