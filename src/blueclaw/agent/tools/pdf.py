"""pdf_read and pdf_search."""

import re
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct

from blueclaw.agent.tools.base import Scope, Tool, ToolError, tool
from blueclaw.agent.tools.files import regular_file
from blueclaw.agent.workspace import Workspace

MAX_MATCHES = 100
_pdfium = threading.Lock()  # the library is not safe on two threads at once


class PdfRead(Struct):
    """Read a PDF's text. pages is like 1-3,7."""

    path: str
    pages: str = ""


class PdfSearch(Struct):
    """Find text in a PDF, with its page numbers."""

    path: str
    query: str


def pdf_tools(workspace: Workspace) -> list[Tool]:
    """Make the two tools."""

    def read(arguments: PdfRead, scope: Scope) -> str:
        path = regular_file(workspace.resolve(arguments.path), arguments.path)
        return scope.stop.call(lambda: pdf_text(path, arguments.pages))

    def search(arguments: PdfSearch, scope: Scope) -> str:
        path = regular_file(workspace.resolve(arguments.path), arguments.path)
        if not arguments.query.strip():
            raise ToolError("The query is empty.", "schema")
        pattern = re.compile(re.escape(" ".join(arguments.query.split())), re.I)
        pages, _ = scope.stop.call(lambda: _pages(path, lambda count: range(1, count + 1)))
        matches = [
            f"Page {number}: {text[max(0, match.start() - 80) : match.end() + 80]}"
            for number, text in ((number, " ".join(text.split())) for number, text in pages.items())
            for match in pattern.finditer(text)
        ]
        more = [f"[and {len(matches) - MAX_MATCHES} more]"] if len(matches) > MAX_MATCHES else []
        return "\n".join(matches[:MAX_MATCHES] + more) or f"No match in {len(pages)} pages."

    return [
        tool("pdf_read", PdfRead, read, kind="read", read_only=True),
        tool("pdf_search", PdfSearch, search, kind="read", read_only=True),
    ]


def pdf_text(source: Path | bytes, wanted: str = "") -> str:
    """Return the text of some pages, such as `1-3,7`, or of all."""
    pages, count = _pages(source, lambda count: _page_numbers(wanted, count))
    return "\n\n".join(f"[Page {number} of {count}]\n{text or '(no text)'}" for number, text in pages.items())


def _pages(source: Path | bytes, choose: Callable[[int], Iterable[int]]) -> tuple[dict[int, str], int]:
    import pypdfium2

    with _pdfium:
        try:
            document = pypdfium2.PdfDocument(source)
        except pypdfium2.PdfiumError as error:
            raise ToolError(f"Not a readable PDF: {error}", "schema") from None
        try:
            texts = {n: document[n - 1].get_textpage().get_text_bounded() for n in choose(len(document))}
            return {n: text.replace("\r\n", "\n").strip() for n, text in texts.items()}, len(document)
        finally:
            document.close()


def _page_numbers(wanted: str, count: int) -> list[int]:
    numbers: set[int] = set()
    for part in (wanted.replace(" ", "") or "1-").split(","):
        span = re.fullmatch(r"(\d{1,9})(-(\d{0,9}))?", part)
        if not span or not 1 <= int(span[1]) <= count:
            raise ToolError(f"Cannot read pages {wanted!r}: give them like 1-3,7. There are {count}.", "schema")
        last = int(span[3] or count) if span[2] else int(span[1])
        numbers.update(range(int(span[1]), min(last, count) + 1))
    return sorted(numbers)
