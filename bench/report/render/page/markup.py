"""HTML elements. A plain string is always escaped, so only `Markup` can add structure to a page."""

import functools
import re
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import TypeAlias

from markupsafe import Markup, escape

from bench.core.text import plain

Content: TypeAlias = "str | Iterable[Content] | None"

# Should any text ever get past escaping, the browser still runs nothing and fetches nothing.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
# Browsers take the minus of 1e-4 for a hyphen, and end a line after it.
_WITH_EXPONENT = re.compile(r"([+-]?\b\d+(?:\.\d+)?e[+-]\d+\b)")
_RUNNING_TEXT = ("p", "dd", "li", "td", "span", "b")


def tag(name: str, *children: Content, **attributes: object) -> Markup:
    """`tag("p.note.wide", "text", aria_label="x")` is `<p class="note wide" aria-label="x">text</p>`."""
    element, *classes = name.split(".")
    # A prefix, so that the styles of a notebook around the page do not catch these classes.
    attributes = {"class": " ".join(f"pb-{each}" for each in classes if each) or None, **attributes}
    written = "".join(
        f' {key.replace("_", "-")}="{escape(plain(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    body = joined(map(_unbroken, children) if element in _RUNNING_TEXT else children)
    return Markup(f"<{element}{written}>{body}</{element}>")


def _unbroken(content: Content) -> Content:
    if isinstance(content, Markup) or not isinstance(content, str):
        return content
    parts = _WITH_EXPONENT.split(content)
    return [tag("span.whole", escape(part)) if at % 2 else part for at, part in enumerate(parts)]


def joined(content: Content) -> Markup:
    if content is None or isinstance(content, Markup):
        return content or Markup()
    return escape(plain(content)) if isinstance(content, str) else Markup().join(map(joined, content))


def section(title: str, *children: Content) -> Markup:
    """Nothing at all, where there is nothing to show under the title."""
    body = joined(children)
    return body and tag("section", tag("h2", title), body)


def figure(title: Content, body: Content, note: Content = None) -> Markup:
    drawn = joined(body)
    return drawn and tag("figure", tag("figcaption", title), drawn, note and tag("p.note", note))


def side_by_side(*figures: Content) -> Markup:
    body = joined(figures)
    return body and tag("div.columns", body)


def legend(entries: Iterable[tuple[str, str]]) -> Markup:
    """From pairs of a style, as a chart's marks take it, and its meaning."""
    return tag("p.legend", (tag("span", tag(f"i.{style}"), text) for style, text in entries))


def table(rows: Sequence[Sequence[Content]]) -> Markup:
    """The first row is the header. A table wider than the page scrolls by itself."""
    head = tag("thead", tag("tr", (tag("th", cell) for cell in rows[0])))
    body = tag("tbody", (tag("tr", (tag("td", cell) for cell in row)) for row in rows[1:]))
    return tag("div.scroll", tag("table", head, body), tabindex=0)


def fragment(*children: Content) -> Markup:
    """For a notebook. Every style applies inside this element alone."""
    # The last two classes keep MathJax from typesetting a name that has dollar signs.
    page = tag("div.page", children)
    return Markup('<div class="pb-report tex2jax_ignore mathjax_ignore"><style>{}</style>{}</div>').format(
        _styles(), page
    )


def document(title: str, *children: Content) -> Markup:
    return Markup(
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta http-equiv="Content-Security-Policy" content="{}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta name="color-scheme" content="light dark"><link rel="icon" href="data:,">{}</head>\n'
        '<body style="margin:0;display:grid;min-height:100vh">{}</body></html>\n'
    ).format(_POLICY, tag("title", title), fragment(*children))


@functools.cache
def _styles() -> Markup:
    return Markup(resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8"))
