"""A document as plain text, and as GitHub-flavoured markdown."""

import re
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from oryxnb._render.document import Document, Table
from oryxnb._render.jinja import sendable

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# An underscore inside a word cannot open emphasis, and reads better left alone.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?![\d$])|(?<=\d)[.)](?= )")


def printable(text: str) -> str:
    """Text on one line, with control characters spelt out so that they cannot drive a terminal."""
    return sendable(_CONTROLS.sub(lambda found: repr(found[0])[1:-1], text))


def escape_markdown(value: object) -> str:
    """Text that stays text in a markdown paragraph, list item or table cell."""

    def escaped(found: re.Match[str]) -> str:
        numbers_no_list = found[0] in ".)" and not found.string[: found.start()].strip().isdigit()
        return found[0] if numbers_no_list else f"\\{found[0]}"

    lines = (_MARKUP.sub(escaped, printable(line)) for line in re.split(r"\r?\n", str(value)))
    return "<br>".join(re.sub(r"^ +", lambda found: "&nbsp;" * len(found[0]), line) for line in lines)


def table_lines(table: Table) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        printable(table.title),
        *(("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows),
    ]


def as_text(doc: Document) -> str:
    blocks = [
        [doc.headline],
        [doc.counts, *(line for _, line in doc.gaps)],
        *map(table_lines, doc.tables),
        [f"! {line}" for _, line in doc.warnings],
        [f"- {line}" for _, line in doc.details],
        *map(table_lines, doc.analyses),
    ]
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


@cache
def _template() -> Template:
    return Environment(
        loader=PackageLoader("oryxnb._render"),
        finalize=escape_markdown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template("verdict.md")


def as_markdown(doc: Document, *, chart: str = "", alt: str = "", appendix: Sequence[Table] = ()) -> str:
    """`chart` is the URL of an image."""
    return _template().render(doc=doc, chart=chart, alt=alt, appendix=appendix).strip() + "\n"
