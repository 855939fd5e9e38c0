"""Draws a model's Markdown in a terminal. Importing this is slow, so views go through `text.markdown_lines`."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from rich.color import ColorSystem
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, TableElement
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table
from rich.theme import Theme

from blueclaw.views import text

# Without `html` and `reference`, text such as Vec<String> and `[1]: notes.md` is kept.
PARSER = MarkdownIt("js-default").disable("reference")
TABLE_ROW = re.compile(r"([\s>]*\|?)(.*?)(\|?)$")
THEME = Theme({"markdown.code": "cyan", "markdown.code_block": "none"})


class _LeftHeading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.justify = "left"
        yield self.text


class _PlainCode(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        language = self.lexer_name if text.has_colour() else "text"
        yield Syntax(str(self.text).rstrip(), language, theme="ansi_dark", word_wrap=True, padding=(0, 0, 0, 2))


class _FoldingTable(TableElement):
    """Folds a long word in a cell, where rich would cut it off."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class AnswerMarkdown(Markdown):
    """A model's Markdown for a console with `THEME`. It holds nothing that a terminal would obey."""

    elements = Markdown.elements | {
        "heading_open": _LeftHeading,
        "fence": _PlainCode,
        "code_block": _PlainCode,
        "table_open": _FoldingTable,
    }

    def __init__(self, source: str) -> None:
        super().__init__("", hyperlinks=False)
        source = text.safe(source).expandtabs(4)
        self.parsed = PARSER.parse(_with_whole_rows(source) if "|" in source else source)
        for token in self.parsed:
            for child in token.children or ():
                # An entity can stand for a character that is not safe to print.
                child.content = text.safe(child.content)
                if child.type == "softbreak":
                    child.type = "hardbreak"
                elif child.markup == "__" and child.tag:  # far more often __init__.py than emphasis
                    child.type, child.tag, child.nesting, child.content = "text", "", 0, child.markup


def _with_whole_rows(source: str) -> str:
    """Join a row's surplus cells to its last one. Markdown would drop them, as after a `|` in a command."""
    lines, columns = source.split("\n"), 0
    for token in PARSER.parse(source):
        if token.type == "table_open":
            columns = 0
        elif token.type == "th_open":
            columns += 1
        elif token.type == "tr_open" and columns and token.map:
            before, row, after = TABLE_ROW.findall(lines[token.map[0]].rstrip())[0]
            cells = re.split(r"(?<!\\)\|", row)
            lines[token.map[0]] = before + "\\|".join(["|".join(cells[:columns]), *cells[columns:]]) + after
    return "\n".join(lines)


def drawn_lines(source: str, room: int) -> Iterator[str]:
    """Yield Markdown as lines of at most `room` columns."""
    console = Console(width=room, theme=THEME)
    for line in console.render_lines(AnswerMarkdown(source), pad=False):
        segments = list(Segment.simplify(line))
        while segments and not segments[-1].text.strip():
            segments.pop()
        if segments:
            segments[-1] = Segment(segments[-1].text.rstrip(), segments[-1].style)
        yield "".join(map(_painted, segments))


def _painted(segment: Segment) -> str:
    content = text.safe(segment.text)
    if segment.style and text.has_colour():
        return segment.style.render(content, color_system=ColorSystem.STANDARD)
    return content
