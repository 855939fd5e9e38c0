"""The full-text index: one document a run, with no second copy of the text."""

import re
from collections.abc import Iterable

from blueclaw.errors import UsageError
from blueclaw.record.events import Event
from blueclaw.record.searchable import search_terms, texts_of
from blueclaw.store.database import Database

# These scripts put no spaces between words, so each character is indexed as a word.
UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")


def add(db: Database, documents: dict[int, str]) -> None:
    db.many("INSERT INTO search (rowid, text) VALUES (?, ?)", sorted(documents.items()))


def remove(db: Database, run: int, indexed_seq: int, events: dict[int, Event]) -> None:
    """An index without content has to be told the very words that it was given."""
    if indexed_seq:
        indexed = document(event for seq, event in events.items() if seq <= indexed_seq)
        db.rows("INSERT INTO search (search, rowid, text) VALUES ('delete', ?, ?)", (run, indexed))


def match_expression(text: str) -> str:
    """Every term must occur, and may be the start of a longer word. Nothing in it is an operator."""
    terms = [_spaced(term) for term in search_terms(text)]
    if not terms:
        raise UsageError("Search for at least one letter or digit.")
    return " ".join(f'"{term}"*' for term in terms)


def document(events: Iterable[Event]) -> str:
    return "\n".join([_spaced(text) for event in events for text in texts_of(event)])


def _spaced(text: str) -> str:
    return text if text.isascii() else UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", text)
