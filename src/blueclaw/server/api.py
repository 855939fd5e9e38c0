"""What the page reads: the shapes of `--json`, over HTTP."""

import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast, get_args

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from blueclaw.config.settings import Settings
from blueclaw.errors import UsageError
from blueclaw.glance.conversations import Glance
from blueclaw.record.filters import READERS, parse_filter
from blueclaw.record.messages import Json
from blueclaw.record.query import Filter, Grouping
from blueclaw.record.run import Run
from blueclaw.server.access import Access
from blueclaw.server.standalone import standalone_html
from blueclaw.store.store import Store
from blueclaw.views.conversation import items_of
from blueclaw.views.diff import diff_shape
from blueclaw.views.graph import graph_shape
from blueclaw.views.listing import match_shape
from blueclaw.views.outline import outline_shape
from blueclaw.views.sessions import session_shape
from blueclaw.views.shapes import call_shapes, run_shape, step_shapes, summary_shape
from blueclaw.views.stats import stats_shape
from blueclaw.views.timeline import timeline_shape

T = TypeVar("T")
Query = Mapping[str, str]
DEFAULT_RUNS, MOST_RUNS, MOST_CHANGES = 20, 1000, 200
REMEMBERED_SECONDS = 5


class Api:
    def __init__(self, settings: Settings, store: Store, access: Access) -> None:
        self._store, self._access, self._contract = store.reader(), access, settings.config.contract
        self._summing = store.reader()  # a sum over every run must not hold up the other views
        self._board = Glance(self._store, settings.config.glance, settings.home)
        self._last_read: tuple[Run, int, float] | None = None  # with the store's position, and the time

    def routes(self) -> list[Route]:
        """An answer takes the query, and the path's parameters by name."""
        answers: dict[str, Callable[..., Any]] = {
            "runs": self._runs,
            "count": lambda query: {"runs": self._store.count(_filter(query))},
            "stats": self._stats,
            "diff": self._diff,
            "sessions": lambda _: [session_shape(session) for session in self._board.sessions()],
            "changes": self._changes,
            "runs/{id}": lambda _, id: run_shape(self._run(id), self._contract),
            "runs/{id}/timeline": lambda _, id: timeline_shape(self._run(id)),
            "runs/{id}/graph": lambda _, id: graph_shape(self._run(id)),
            "runs/{id}/outline": lambda _, id: outline_shape(self._run(id), self._contract),
            "runs/{id}/conversation": lambda _, id: items_of(self._run(id, messages=True)),
            "runs/{id}/steps/{n}": self._step,
            "runs/{id}/calls/{n}": self._call,
            "runs/{id}/calls/{n}/messages": self._messages,
            "runs/{id}/export": self._export,
        }
        return [Route(f"/api/{path}", self._endpoint(answer)) for path, answer in answers.items()]

    def _endpoint(self, answer: Callable[..., Any]) -> Callable[[Request], Response]:
        def endpoint(request: Request) -> Response:
            self._access.require(request, "read")
            found = answer(request.query_params, **request.path_params)
            if isinstance(found, Response):
                return found
            return Response(msgspec.json.encode(found), media_type="application/json")

        return endpoint

    def _runs(self, query: Query) -> list[Json]:
        where = _filter(query, "limit", "offset")
        limit = _whole(query.get("limit") or str(DEFAULT_RUNS), "limit", 1, MOST_RUNS)
        offset = _whole(query.get("offset") or "0", "offset")
        runs: list[Json] = [{**summary_shape(summary)} for summary in self._store.summaries(where, limit, offset)]
        for run in runs if where.text else ():
            run["match"] = match_shape(self._store.run(run["run_id"]), where.text or "")
        return runs

    def _stats(self, query: Query) -> Json:
        by = cast(Grouping | None, query.get("by") or None)
        if by not in (None, *get_args(Grouping)):
            raise UsageError(f"`by` must be one of {', '.join(get_args(Grouping))}.")
        return stats_shape(self._summing.aggregates(_filter(query, "by"), by), by)

    def _diff(self, query: Query) -> object:
        if not (query.get("a") and query.get("b")):
            raise UsageError("Name the two runs as `a` and `b`.")
        return diff_shape(self._run(query["a"], messages=True), self._run(query["b"], messages=True))

    def _changes(self, query: Query) -> Json:
        since = query.get("position")
        position, grown = self._store.follow(_whole(since, "position")) if since else (self._store.position(), [])
        return {"position": position, "run_ids": grown[-MOST_CHANGES:], "more": len(grown) > MOST_CHANGES}

    def _step(self, _: Query, id: str, n: str) -> object:
        run = self._recent(id)
        return step_shapes(run, only=[_numbered(run.steps, n, "step")])[0]

    def _call(self, _: Query, id: str, n: str) -> object:
        run = self._recent(id)
        return call_shapes(run, only=[_numbered(run.calls, n, "model call")])[0]

    def _messages(self, _: Query, id: str, n: str) -> object:
        run = self._run(id, messages=True)
        return run.messages(_numbered(run.calls, n, "model call").context)

    def _export(self, _: Query, id: str) -> Response:
        page = standalone_html(self._run(id, messages=True), self._contract, self._store.redactor)
        return HTMLResponse(page, headers={"content-disposition": 'attachment; filename="run.html"'})

    def _run(self, reference: str, messages: bool = False) -> Run:
        position = self._store.position()
        try:
            run = self._store.run(reference, messages)
        except UsageError as error:
            raise HTTPException(404, str(error)) from None
        self._last_read = run, position, time.monotonic()
        return run

    def _recent(self, reference: str) -> Run:
        """Stepping through a long run reads it once. A purge moves no position, so this also goes by the clock."""
        if self._last_read:
            run, position, read_at = self._last_read
            is_fresh = time.monotonic() - read_at < REMEMBERED_SECONDS and position == self._store.position()
            if is_fresh and run.summary.run_id == reference:
                return run
        return self._run(reference)


def _filter(query: Query, *others: str) -> Filter:
    """A misspelt filter would otherwise match every run."""
    if unknown := sorted({*query} - {*READERS, *others}):
        raise UsageError(f"There is no parameter {unknown[0]!r}. They are {', '.join([*READERS, *others])}.")
    try:
        return parse_filter(query)
    except ValueError as error:
        raise UsageError(str(error)) from None


def _whole(text: str, name: str, least: int = 0, most: int = 10**18) -> int:
    if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
        raise UsageError(f"`{name}` must be a whole number from {least} to {most:,}.")
    return int(text)


def _numbered(items: list[T], number: str, noun: str) -> T:
    if not 1 <= (index := _whole(number, noun)) <= len(items):
        raise HTTPException(404, f"There is no {noun} {index}: this run has {len(items):,}.")
    return items[index - 1]
