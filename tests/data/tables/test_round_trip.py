"""Whatever table the standard library writes, every row comes back."""

import csv
import io

import numpy as np
import pytest

from bench.core.errors import InputError
from bench.data.tables.reading import read_table

NAMES = ["size", "colour", "label", "val loss", "Größe", "kind"]
WORDS = [
    "red",
    "keep",
    "New York",
    "a, b",
    "x;y",
    'the "best"',
    "é",
    "it's",
    "Total",
    "mean",
    "a|b",
    "two\nlines",
]
COLUMNS = {
    "words": lambda rng, name, count: rng.choice(rng.choice(WORDS, 3), count),
    "its own name": lambda rng, name, count: rng.choice([name, "other"], count),
    "number signs": lambda rng, name, count: rng.choice(
        ["#ff0000", "#1", "#tag", "# of legs", "blue"], count
    ),
    "decimals": lambda rng, name, count: rng.normal(0, 10.0 ** rng.integers(-2, 4), count).round(3),
    "ties": lambda rng, name, count: rng.choice([0.8, 0.81, 0.82], count),
    "counts": lambda rng, name, count: rng.integers(0, rng.choice([2, 10, 1000]), count),
}
KINDS = {
    "words alone": ["words", "number signs"],
    "numbers alone": ["decimals", "ties", "counts"],
    "mixed": list(COLUMNS),
}


def random_table(rng, kinds):
    names, count = rng.permutation(NAMES)[: rng.integers(2, 7)].tolist(), rng.integers(3, 40)
    chosen = rng.choice(kinds, len(names))
    if (chosen == "its own name").all():  # such a header cannot be told from data
        chosen[0] = "words"
    columns = [COLUMNS[kind](rng, name, count) for kind, name in zip(chosen, names, strict=True)]
    return names, [list(map(str, row)) for row in zip(*columns, strict=True)]


@pytest.mark.parametrize("kind", KINDS)
def test_every_row_is_read_back(tmp_path, kind):
    rng, path, refusals = np.random.default_rng(0), tmp_path / "table", 0
    for _ in range(150):
        names, rows = random_table(rng, KINDS[kind])
        above = [[], [["Results"], []], [["Results", *[""] * (len(names) - 1)]]][rng.integers(3)]
        quoting, separator = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]).item(), rng.choice(list(",;\t"))
        csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting).writerows(
            [*above, names, *rows]
        )
        path.write_bytes(text.getvalue().encode(rng.choice(["utf-8", "cp1252", "utf-16"])))
        try:
            table = read_table(path, names[-1:])
        except InputError as error:  # two columns of words may hold another separator in every row
            assert "`separator`" in str(error)
            table, refusals = read_table(path, names[-1:], separator=separator), refusals + 1
        assert (list(table.names), table.cells.tolist()) == (names, rows), text.getvalue()
    assert refusals <= 1
