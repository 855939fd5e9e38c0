"""The questions that a store answers from its caches: lists, conversations and sums."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from blueclaw.record.query import Aggregates, Block, ConversationSummary, Filter, Grouping, Listed, Sort
from blueclaw.record.run import Audited, ConversationKey, Summary
from blueclaw.store import conditions, conversations, groups, queries, sums
from blueclaw.store.caches import Caches
from blueclaw.store.conditions import Sql
from blueclaw.store.database import Database, Unwritable
from blueclaw.store.people import this_user
from blueclaw.store.reading import Judge

EVERYTHING = Filter()
NAMED_RUNS = 5

Choose = Callable[[Database], list[int]]  # the runs whose audits a query will show


class Catalogue:
    """The half of a store that looks across runs. Each query first brings the caches that it needs up to date."""

    def __init__(self, db: Database, judge: Judge | None, is_held: Callable[[str], bool]) -> None:
        self.db = db
        self.caches = Caches(db, judge, is_held)
        self.warn: Callable[[str], None] = lambda _: None  # hears, once, of what a query had to leave out
        self._caches_of = partial(Caches, judge=judge, is_held=is_held)
        self._warned: set[str] = set()

    def summaries(self, where: Filter = EVERYTHING, limit: int | None = None, offset: int = 0) -> list[Summary]:
        """Whole runs, newest first."""
        caches, runs = self._page(where, limit, offset, "time")
        return [*queries.summaries(caches.db, runs, caches.audited).values()]

    def listed(
        self, where: Filter = EVERYTHING, limit: int | None = None, offset: int = 0, sort: Sort = "time"
    ) -> list[Listed]:
        """Runs with the figures that add up to `aggregates` for the same filter."""
        caches, runs = self._page(where, limit, offset, sort)
        return [*queries.listed(caches.db, where, runs, caches.audited).values()]

    def audits(self, where: Filter = EVERYTHING) -> list[Audited]:
        """Runs with their findings, newest first."""
        caches, runs = self._page(where, None, 0, "time")
        return queries.audits(caches.db, runs, caches.audited)

    def count(self, where: Filter = EVERYTHING) -> int:
        """How many runs match."""
        return queries.count(self._current(where, lambda _: []).db, where)

    def turns(self, key: ConversationKey) -> list[Summary]:
        """A conversation's runs, oldest first."""
        return self.summaries(Filter(conversation=key))[::-1]

    def conversations(
        self, where: Filter = EVERYTHING, limit: int | None = None, offset: int = 0, sort: Sort = "time"
    ) -> list[ConversationSummary]:
        """The matching runs, summed by conversation. By time, the one with the latest run comes first."""

        def shown(db: Database) -> list[int]:
            return [n for runs in conversations.page(db, where, limit, offset, sort).values() for n in runs]

        caches = self._current(where, shown)
        found = conversations.page(caches.db, where, limit, offset, sort)
        return conversations.summaries(caches.db, where, found, caches.audited)

    def count_conversations(self, where: Filter = EVERYTHING) -> int:
        """How many conversations have a matching run."""
        return conversations.count(self._current(where, lambda _: []).db, where)

    def aggregates(
        self, where: Filter = EVERYTHING, by: Grouping | None = None, zone: str | None = None, with_tallies: bool = True
    ) -> Aggregates:
        """Sums over the matching runs. `zone` names the time zone of days, if that is not the local one.

        Without the tallies of tools, failures and alarms it is quicker, and needs no audit.
        """
        db = self._current(where, None if with_tallies else lambda _: []).db
        with db.transaction(write=False):
            return sums.aggregates(db, where, by, zone, with_tallies)

    def open_blocks(self) -> list[Block]:
        """The present user's five-hour blocks that are open now, one for each source."""
        return groups.open_blocks(self._summarised().db, this_user())

    def values(self) -> dict[str, list[str]]:
        """For each filter that takes a name, the names that occur."""
        return queries.values(self._summarised().db)

    def unreadable(self, verify: bool = False) -> list[str]:
        """The ids of the runs that queries leave out because they are damaged. `verify` reads every event first."""
        caches = self._summarised()
        if verify:
            caches = self._refreshed(lambda caches: caches.verify())
        return _unreadable(caches.db)

    def _page(self, where: Filter, limit: int | None, offset: int, sort: Sort) -> tuple[Caches, list[int]]:
        def shown(db: Database) -> list[int]:
            return queries.page(db, where, limit, offset, sort)

        caches = self._current(where, None if limit is None else shown)
        return caches, shown(caches.db)

    def _summarised(self) -> Caches:
        return self._current(EVERYTHING, lambda _: [])

    def _current(self, where: Filter, shown: Choose | None) -> Caches:
        """Caches that are right for this filter. Audits are made only for the runs `shown`, unless that is None."""

        def refresh(caches: Caches) -> None:
            caches.summarise(index=where.text is not None)
            if not caches.has_unaudited():
                return
            if shown is None or where.finding or where.unacknowledged:
                caches.audit(conditions.of_runs(caches.db, replace(where, finding=None, unacknowledged=False)))
            elif runs := shown(caches.db):
                caches.audit(Sql("run IN ?", [runs]))

        caches = self._refreshed(refresh)
        self._name_unreadable(caches.db)
        return caches

    def _name_unreadable(self, db: Database) -> None:
        if run_ids := _unreadable(db):
            named = ", ".join(run_ids[:NAMED_RUNS])
            more = f" and {len(run_ids) - NAMED_RUNS:,} more" if len(run_ids) > NAMED_RUNS else ""
            self._warn_once(f"Left out as unreadable: {named}{more}. `blueclaw doctor` says what to do.")

    def _refreshed(self, refresh: Callable[[Caches], None]) -> Caches:
        """Where the store is full or read-only, the caches are brought up to date in a copy in memory."""
        try:
            refresh(self.caches)
        except Unwritable:
            if (copy := self.db.copy_in_memory()) is None:
                self._warn_once("The store cannot be written to, so its newest runs and findings may be missing here.")
                return self.caches
            caches = self._caches_of(copy)
            refresh(caches)
            return caches
        return self.caches

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self.warn(message)


def _unreadable(db: Database) -> list[str]:
    return sorted(db.column("SELECT run_id FROM runs WHERE unreadable = 1"))
