"""The config that a report asks for, with every file in it replaced by one that the user has named.

A report is untrusted: it chooses among the built-ins and sets their options. No path in it is opened.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias

from bench.core import catalog
from bench.core.errors import InputError
from bench.core.files import user_path
from bench.core.record import Json
from bench.core.text import plain, quoted
from bench.report.provenance import PARTS, Config
from bench.report.record import RunRecord

NamedFiles: TypeAlias = Mapping[str, Sequence[Path]]  # by key, the files and folders on the command line

RUN_COMMANDS = "--run-commands"
_NOT_FINITE = ("nan", "inf", "-inf")  # as a report spells them


@dataclass(frozen=True)
class Need:
    """A file or Python object of the user's that an experiment ran with."""

    key: str  # as on the command line: idea, model, track, or an option such as track.path
    was: str  # the report's word for it
    is_object: bool = False

    @property
    def parts(self) -> tuple[str, ...]:
        # Windows' rules split at either slash, so a report from any system is understood.
        return (f"{self.was}.py",) if self.is_object else PureWindowsPath(self.was).parts


def names_a_file(key: str) -> bool:
    return key in PARTS or key == "track.path" or (key.startswith("track.") and key.endswith("_path"))


def named_files(words: Sequence[str]) -> NamedFiles:
    """The files that the command line names, in words such as `idea=mine.py`."""
    named: dict[str, list[Path]] = {}
    for word in words:
        key, _, text = word.lstrip("+").partition("=")
        if not text or not names_a_file(key):
            raise InputError(
                f"Cannot use {word!r}. The settings come from the report, and only its files are named "
                "again: idea=FILE, model=FILE, track=FILE or track.path=FILE. --help lists the flags."
            )
        try:
            user_path(text).stat()
        except OSError as error:
            raise InputError(f"Cannot read {key}={text}: {error.strerror}.") from None
        if key in PARTS and not (_is_folder_of_ideas(key, user_path(text)) or text.endswith(".py")):
            raise InputError(
                f"{key}={text} must be a Python file{', or a folder of them' * (key == 'idea')}."
            )
        named.setdefault(key, []).append(user_path(text))
    return named


def require_consent(records: Sequence[RunRecord], is_given: bool) -> None:
    """Refuses to run a report's commands unless the user has allowed that."""
    if any(record.provenance.is_of_functions for record in records):
        raise InputError(
            "The arms were Python functions, which no report holds. Call bench.run_external again."
        )
    lines = dict.fromkeys(plain(line) for record in records for line in record.provenance.commands)
    if lines and not is_given:
        raise InputError(
            f"A report never runs a command by itself. If you trust these, add {RUN_COMMANDS}, and they run "
            "in the current folder:\n  " + "\n  ".join(lines)
        )


def stored_config(record: RunRecord) -> Config:
    if record.is_version_1:
        raise InputError(
            "A version 1 report does not record how to run it. `python -m bench audit` checks its numbers, "
            "and protocol=v1 replays the protocol of such reports."
        )
    config = record.provenance.config
    for key, group in {**config.code, "protocol": config.protocol, "sweep": config.sweep}.items():
        if not group.name:
            raise InputError(f"The report is damaged: it has no `provenance.config.{key}.name`.")
    for key in config.extras:
        raise InputError(
            f"The report has the setting {key!r:.60}, which is unknown here. Upgrade pairedbench."
        )
    return config


def needs(record: RunRecord) -> Iterator[Need]:
    config = stored_config(record)
    for part, group in record.provenance.loaded_code.items():
        is_object = part in record.provenance.python_objects
        if is_object or group.name not in catalog.files(part):
            yield Need(part, group.name, is_object)
    for option, value in config.track.extras.items():
        if names_a_file(f"track.{option}") and value is not None:
            yield Need(f"track.{option}", str(value))


def config_with(record: RunRecord, files: Mapping[Need, Path]) -> Json:
    """The report's config under the command line's keys, with a path from `files` for each of its needs."""
    stored = stored_config(record)
    config = stored.to_dict() | {
        part: {"name": group.name, **_revived(group.extras)} for part, group in stored.code.items()
    }
    if record.provenance.ablate_on_win:
        config["ablate"] = None
    for need in needs(record):
        part, _, option = need.key.partition(".")
        config[part][option or "name"] = str(files[need])
    return config


def files_for(wanted: Iterable[Need], named: NamedFiles) -> dict[Need, Path]:
    """A named file for each need of several reports.

    Raises:
        InputError: No named file fits some need.
    """
    distinct = list(dict.fromkeys(wanted))
    found = {}
    for need in distinct:
        paths = named.get(need.key, ())
        is_alone = [other.key for other in distinct].count(need.key) == len(paths) == 1
        if is_alone and not _is_folder_of_ideas(need.key, paths[0]):
            found[need] = paths[0]  # whatever it is called now
        elif path := _best_fit(need, paths):
            found[need] = path
    if missing := [need for need in distinct if need not in found]:
        raise _not_named(missing)
    return found


def _is_folder_of_ideas(key: str, path: Path) -> bool:
    return key == "idea" and path.is_dir()


def _best_fit(need: Need, named: Sequence[Path]) -> Path | None:
    """The named file, or idea in a named folder, whose path ends most like the report's."""
    listed = [
        Path(each)
        for path in named
        for each in (catalog.ideas_in(str(path)) if _is_folder_of_ideas(need.key, path) else [str(path)])
    ]
    fits = {path: _shared_ending(path.absolute().parts, need.parts) for path in listed}
    best = {path.resolve(): path for path, fit in fits.items() if 0 < fit == max(fits.values())}
    if len(best) > 1:
        raise InputError(f"{' and '.join(map(str, best.values()))} could both be {need.was!r}. Name one.")
    return next(iter(best.values()), None)


def _not_named(missing: Sequence[Need]) -> InputError:
    lines = ["A report never runs or reads your files by itself. If you trust them, add to the command:"]
    for need in missing:
        word = quoted(f"{need.key}={plain(need.parts[0] if need.is_object else need.was)}")
        origin = f"  # it was a Python object: write a file that defines `{_defined(need)}`"
        lines.append(f"  {word}{origin if need.is_object else ''}")
    if [need.key for need in missing].count("idea") > 1:
        lines.append("The folder that holds the ideas will do too, as in idea=ideas/.")
    return InputError("\n".join(lines))


def _defined(need: Need) -> str:
    return "track" if need.key == "track" else "idea"


def _shared_ending(one: Sequence[str], other: Sequence[str]) -> int:
    pairs = list(zip(reversed(one), reversed(other), strict=False))
    return next((at for at, (ours, theirs) in enumerate(pairs) if ours != theirs), len(pairs))


def _revived(stored: Any) -> Any:
    if isinstance(stored, dict):
        return {key: _revived(item) for key, item in stored.items()}
    if isinstance(stored, list):
        return list(map(_revived, stored))
    return float(stored) if stored in _NOT_FINITE else stored
