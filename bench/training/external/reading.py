"""Reads a run's metrics from its output, however long that is, and from the files that it wrote."""

import contextlib
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.core.errors import InputError
from bench.data.files import read_text
from bench.training.external.figures import Figure, LineParser, flattened, number_in, without_colour
from bench.training.external.metrics import Metric, Series, Tally, ends_with

TAIL_BYTES = 16_384
LONGEST_LINE = 262_144  # bytes; a longer one is read in overlapping pieces
_VISIBLE = re.compile(r"\S")
EAGER_BYTES = 1_000_000  # after so much output, only lines that mention a wanted name are parsed


@dataclass(frozen=True)
class Sought:
    """What to read from each run."""

    metrics: Sequence[Metric]  # the first is the selection metric
    patterns: Mapping[str, str] = field(default_factory=dict)  # by name, a regular expression with one group
    is_required: bool = True  # whether a run fails without its metrics


class Reader:
    """Reads the metrics in one file, or in one stream piece by piece. It also keeps the stream's end."""

    def __init__(self, sought: Sought):
        self.tally = Tally(sought.metrics)
        self._names = [metric.name for metric in sought.metrics]
        self._parser = LineParser(self._names)
        self._patterns = {name: re.compile(pattern) for name, pattern in sought.patterns.items()}
        self._marks = {"param", *(re.split(r"[ .]", name)[-1] for name in self._names)}
        self._open_line, self._tail, self._size = b"", b"", 0

    def feed(self, piece: bytes) -> None:
        self._tail = (self._tail + piece)[-TAIL_BYTES:]
        lines, _, self._open_line = (self._open_line + piece.replace(b"\r", b"\n")).rpartition(b"\n")
        self._read(lines.decode(errors="replace"))
        if len(self._open_line) > LONGEST_LINE:
            cut = self._open_line.rfind(b", ", -TAIL_BYTES) + 1 or len(self._open_line)
            self._read(self._open_line[:cut].decode(errors="replace"))
            self._open_line = self._open_line[cut:]

    def read_file(self, path: Path) -> None:
        """Reads JSON, JSON lines or a table by the file's suffix, and anything else as printed output.

        Raises:
            InputError: The file is not what its suffix says.
        """
        if (suffix := path.suffix.lower()) in (".csv", ".tsv"):
            self._add(_in_table(path), path.name)
        elif suffix in (".json", ".jsonl", ".ndjson"):
            self._add(_in_json(path), path.name)
        else:
            self._read(read_text(path))

    def finished(self) -> Tally:
        last, self._open_line = self._open_line, b""
        self._read(last.decode(errors="replace"))
        return self.tally

    @property
    def tail(self) -> str:
        """The end of the stream, as a terminal would have left it."""
        lines = without_colour(self._tail.decode(errors="replace")).split("\n")
        if len(self._tail) == TAIL_BYTES:  # the cut may have left half of a secret, which no mask would know
            lines[0] = lines[0].partition(" ")[2]
        return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines).strip()

    def _read(self, text: str) -> None:
        for line in without_colour(text).split("\n"):
            for name, pattern in self._patterns.items():
                for value in (number_in(found[1] or "") for found in pattern.finditer(line)):
                    if value is not None:
                        self.tally.add(name, value, line.strip())
            self._size += len(line)
            if self._size > EAGER_BYTES and not self._is_wanted(line):
                self.tally.is_whole = False
            elif line:
                self._add(iter(self._parser.figures(line)), line.strip())

    def _is_wanted(self, line: str) -> bool:
        return any(mark in text for mark in self._marks for text in (line, *self._parser.header))

    def _add(self, figures: Iterator[Figure], line: str) -> None:
        for name, value in figures:
            # A name that has a pattern means that pattern alone.
            if not any(ends_with(name, own) for own in self._patterns):
                self.tally.add(name, value, line)


def merged(readers: Sequence[Reader]) -> tuple[dict[str, Series], bool]:
    """The series by name, each from the last reader that has it, and whether no value was skipped."""
    series = {name: each for reader in readers for name, each in reader.finished().series.items()}
    return series, all(reader.tally.is_whole for reader in readers)


def _in_json(path: Path) -> Iterator[Figure]:
    """The metrics in a file of one JSON document, or of several in a row."""
    text, decoder, documents, at = read_text(path).strip(), json.JSONDecoder(parse_int=float), [], 0
    try:
        while at < len(text):
            document, at = decoder.raw_decode(text, at)
            documents.append(document)
            at = len(text) if (next_one := _VISIBLE.search(text, at)) is None else next_one.start()
        return iter(list(flattened(documents, with_lists=True)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path.name} is not valid JSON: {error}.") from None


def _in_table(path: Path) -> Iterator[Figure]:
    """The metrics in a table's numeric columns, without empty cells. A first text column labels the rows."""
    from bench.data.tables.reading import read_table  # slow to import, and few programs need it

    table, columns = read_table(path), {}
    for name in table.names:
        with contextlib.suppress(InputError):  # a column of words
            columns[name] = table.numbers(name).tolist()
    words = [table.texts(name).tolist() for name in table.names if name not in columns]
    labels = words[0] if len(words) == 1 and set(table.names[:1]).isdisjoint(columns) else [""] * len(table)
    for name, values in columns.items():
        for label, cell, value in zip(labels, table.texts(name).tolist(), values, strict=True):
            if cell or not math.isnan(value):
                yield f"{label} {name}".strip(), value
                if label and len(columns) == 1:
                    yield label, value
