"""Markdown as it streams in."""

import re

FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")


class Paragraphs:
    """Splits streamed Markdown into blocks that are finished, and the one still being written."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.partial = ""
        self.fence: str | None = None  # the line that opened the present code block

    def add(self, chunk: str) -> list[str]:
        """Take more text, and return the blocks that it finishes."""
        finished = []
        *complete, self.partial = (self.partial + chunk).split("\n")
        for line in complete:
            if not self.fence and line[:1].strip() and self.lines and not self.lines[-1].strip():
                finished.append("\n".join(self.lines))
                self.lines = []
            if mark := FENCE.match(line):
                opened = FENCE.match(self.fence or "")
                closes = opened and mark[1].startswith(opened[1]) and line.strip() == mark[1]
                self.fence = None if closes else self.fence or line
            self.lines.append(line)
        return finished

    def rest(self, most_lines: int | None = None) -> str:
        """The block that is being written, or its last lines."""
        cut = most_lines is not None and len(self.lines) > most_lines
        lines = [self.fence or "", *self.lines[-(most_lines or 0) :]] if cut else self.lines
        return "\n".join([*lines, self.partial])
