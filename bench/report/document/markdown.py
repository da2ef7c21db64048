"""Writes a document as Markdown, in which no user's text is markup."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from urllib.parse import quote

from bench.core.text import plain
from bench.report.document import terminal
from bench.report.document.blocks import (
    Block,
    Bullets,
    Cell,
    Code,
    Detail,
    Document,
    Figures,
    Header,
    Paragraph,
    Row,
    Section,
    Span,
    Table,
    text_of,
)

# An underscore inside a word means nothing in Markdown, so it stays.
_SIGNS = re.compile(r"([\\`*\[\]<>|#&~$!]|(?<![^\W_])_|_(?![^\W_]))")


def write(document: Document) -> str:
    title = f"# {escape(document.title)}\n\n" if document.title else ""
    return f"{title}{_blocks(document.blocks)}\n"


def escape(text: str) -> str:
    return _SIGNS.sub(r"\\\1", plain(text))


def link_to(folder: str, file: str) -> str:
    """A relative path as a link. With its colons quoted, no folder's name can be taken for a scheme."""
    return quote(os.fsencode(PurePath(folder, file).as_posix()))


def _blocks(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_block, blocks)))


def _block(block: Block) -> str:
    match block:
        case Header(headline, subtitle, verdict):
            badge = f"**{escape(verdict.capitalize())}.** " if verdict else ""
            return badge + _blocks([Paragraph(headline), Paragraph(subtitle)])
        case Section(title, blocks) if body := _blocks(blocks):
            return f"## {escape(title)}\n\n{body}"
        case Detail(blocks):
            return _blocks(blocks)
        case Paragraph(text):
            return escape(text)
        case Code():
            return _fenced("\n".join(block.lines), "sh")
        case Bullets(items):
            return "\n".join(map(_item, items))
        case Table(verbatim=True):
            return _fenced(terminal.write(Document("", [block])))
        case Table(rows, caption):
            return "\n\n".join(filter(None, [*_tables(rows), escape(caption)]))
        case Figures(as_text=table):
            return _block(table)
    return ""


def _item(item: str | Row) -> str:
    return (
        f"- {escape(item)}" if isinstance(item, str) else f"- **{escape(item.label)}.** {escape(item.text)}"
    )


def _tables(rows: Sequence[Sequence[Cell]]) -> list[str]:
    """A table in parts. Markdown has no cell that spans a table, so each heading begins a new part."""
    header, *body = rows
    opening, parts, is_open = f"{_line(header)}\n|{'---|' * len(header)}", list[str](), False
    for row in body:
        if len(row) == 1:
            parts.append(f"**{escape(text_of(row[0])).strip()}**")
        elif is_open:
            parts[-1] += f"\n{_line(row)}"
        else:
            parts.append(f"{opening}\n{_line(row)}")
        is_open = len(row) > 1
    return parts


def _line(row: Sequence[Cell]) -> str:
    return f"| {' | '.join(map(_cell, row))} |"


def _cell(cell: Cell) -> str:
    if isinstance(cell, Span) and cell.link is not None:
        return f"[{escape(cell.text)}]({link_to(cell.link, 'README.md')})"
    return escape(text_of(cell))


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    return f"{fence}{language}\n{text}\n{fence}"
