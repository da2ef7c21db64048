"""Rows as CSV, in which no user's text is a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from bench.core.text import plain

# Where a spreadsheet would see a formula begin. Many locales split a line at semicolons.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-=+@＝＋－＠])""")


def csv_text(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        writer.writerow(_FORMULA.sub(r"\1'", plain(v)) if isinstance(v, str) else v for v in row)
    return text.getvalue()
