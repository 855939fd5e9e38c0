"""The full-text index: one document a run. Both databases split words alike, and so find the same runs."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from blueclaw.errors import UsageError
from blueclaw.record.events import Event
from blueclaw.record.searchable import search_terms, texts_of
from blueclaw.store import log
from blueclaw.store.database import Database

MOST_CHARACTERS = 2000
# These scripts put no spaces between words, so each character is indexed as a word.
UNSPACED_LETTER = "[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
UNSPACED = f"{UNSPACED_LETTER}{UNSPACED_LETTER}*"  # `re` finds this several times as fast as with `+`


class Document(Struct):
    """A run's text, as the index takes it."""

    text: str
    until: int  # the sequence number of its last event


def document(events: Iterable[Event]) -> str:
    """All the text of these events that a search covers."""
    return "\n".join([_spaced(text) for event in events for text in texts_of(event)])


def index_of(db: Database) -> "SqliteIndex | PostgresIndex":
    """The index that suits the database."""
    return PostgresIndex(db) if db.is_shared else SqliteIndex(db)


def forget(db: Database, runs: list[int]) -> None:
    """Take runs out of the index before their events change. The next search puts them in again."""
    index_of(db).remove(runs)
    db.rows(f"UPDATE runs SET indexed_seq = 0, stale = stale | {log.STALE_INDEX} WHERE n IN ?", (runs,))


def forget_all(db: Database) -> None:
    """Empty the index. The next search fills it again."""
    index_of(db).clear()
    db.rows(f"UPDATE runs SET indexed_seq = 0, stale = stale | {log.STALE_INDEX}")


class SqliteIndex:
    """FTS5, with no second copy of the text."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def documents(self, runs: dict[int, log.Numbered]) -> dict[int, Document]:
        """A run's document is replaced whole."""
        return {run: Document(document(events.values()), max(events)) for run, events in runs.items()}

    def add(self, documents: dict[int, Document], position: int) -> None:
        """Index these documents. A run that has grown since `position` stays stale."""
        with self._db.transaction():
            indexed = _indexed(self._db, [*documents])
            newer = sorted(run for run in indexed if documents[run].until > indexed[run])
            self.remove([run for run in newer if indexed[run]])
            self._db.add("search", "rowid, text", [(run, documents[run].text) for run in newer])
            _note_indexed(self._db, {run: max(documents[run].until, indexed[run]) for run in indexed}, position)

    def remove(self, runs: list[int]) -> None:
        """An index without content has to be told the very words that it was given."""
        indexed = {run: seq for run, seq in _indexed(self._db, runs).items() if seq}
        damaged: set[int] = set()
        stored = log.read(self._db, [*indexed], damaged=damaged)
        if damaged:  # its words are lost, so only emptying the index gets them out
            forget_all(self._db)
            return
        for run, events in stored.items():
            words = document(event for seq, event in events.items() if seq <= indexed[run])
            self._db.rows("INSERT INTO search (search, rowid, text) VALUES ('delete', ?, ?)", (run, words))

    def clear(self) -> None:
        """Empty the index."""
        self._db.rows("INSERT INTO search (search) VALUES ('delete-all')")

    def condition(self, text: str) -> tuple[str, list[Any]]:
        """The condition on `facts` that a run has every term of the search, with its values."""
        expression = " ".join(f'"{term}"*' for term in _terms(text))
        return f"{self._db.unindexed('run')} IN (SELECT rowid FROM search WHERE search MATCH ?)", [expression]


class PostgresIndex:
    """A tsvector forgets positions in a long text, so it only finds the candidates for a phrase."""

    ROW_CHARACTERS = 200_000  # a tsvector holds 1 MB
    LONGEST_WORD = 200

    def __init__(self, db: Database) -> None:
        self._db = db

    def documents(self, runs: dict[int, log.Numbered]) -> dict[int, Document]:
        """A run's new events are added to what it has."""
        return {
            run: Document(document(event for seq, event in runs[run].items() if seq > indexed), max(runs[run]))
            for run, indexed in _indexed(self._db, [*runs]).items()
        }

    def add(self, documents: dict[int, Document], position: int) -> None:
        """The slow part takes no turn to write: words that get in twice change no result."""
        rows = [(run, row) for run in documents for row in self._rows(documents[run].text) if row]
        self._db.add("search", "run, words", rows)
        with self._db.transaction():
            indexed = _indexed(self._db, [*documents])
            if purged := [run for run in documents if run not in indexed]:
                self.remove(purged)
            _note_indexed(self._db, {run: max(documents[run].until, indexed[run]) for run in indexed}, position)

    def remove(self, runs: list[int]) -> None:
        """Take these runs out of the index."""
        self._db.rows("DELETE FROM search WHERE run IN ?", (runs,))

    def clear(self) -> None:
        """Empty the index."""
        self._db.rows("DELETE FROM search")

    def condition(self, text: str) -> tuple[str, list[Any]]:
        """The condition on `facts` that a run has every term of the search, with its values."""
        conditions, values = [], []
        for words in filter(None, map(self._words, _terms(text))):
            in_order = " AND strpos(' ' || words, ?) > 0" if len(words) > 1 else ""
            conditions.append(f"run IN (SELECT run FROM search WHERE lexemes @@ ?::tsquery{in_order})")
            values.append(" & ".join(f"'{word}'" for word in words) + ":*")
            if in_order:
                values.append(f" {' '.join(words)}")
        return " AND ".join(conditions) or "FALSE", values

    def _rows(self, text: str) -> Iterator[str]:
        """They overlap, so that any phrase lies whole in one."""
        joined, start = " ".join(self._words(text)), 0
        while (end := joined.find(" ", start + self.ROW_CHARACTERS)) > 0:
            yield joined[start:end]
            start = joined.find(" ", end - 2 * MOST_CHARACTERS) + 1
        yield joined[start:]

    def _words(self, text: str) -> list[str]:
        """As FTS5 has them: letters and digits, in lower case, and Latin letters without their accents."""
        text = text.lower()
        if not text.isascii():
            plain = re.sub("(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFD", text))
            text = unicodedata.normalize("NFC", plain).replace("ς", "σ")
        return re.findall(rf"([^\W_]{{1,{self.LONGEST_WORD}}})[^\W_]*", text)


def _indexed(db: Database, runs: list[int]) -> dict[int, int]:
    return dict(db.rows("SELECT n, indexed_seq FROM runs WHERE n IN ?", (runs,))) if runs else {}


def _note_indexed(db: Database, runs: dict[int, int], position: int) -> None:
    """Those that have grown since `position` stay stale."""
    grown = log.grown_since(db, position)
    rows = [(seq, -1 if grown.get(run, 0) > seq else ~log.STALE_INDEX, run) for run, seq in runs.items()]
    db.many("UPDATE runs SET indexed_seq = ?, stale = stale & ? WHERE n = ?", rows)


def _terms(text: str) -> list[str]:
    """Every term must occur, and may be the start of a longer word. Nothing in it is an operator."""
    if len(text) > MOST_CHARACTERS:
        raise UsageError(f"A search may have {MOST_CHARACTERS:,} characters.")
    terms = [_spaced(term) for term in search_terms(text)]
    if not terms:
        raise UsageError("Search for at least one letter or digit.")
    return terms


def _spaced(text: str) -> str:
    return text if text.isascii() else re.sub(UNSPACED, lambda run: f" {' '.join(run[0])} ", text)
