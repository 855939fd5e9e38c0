"""recall_output: fetches a masked or shortened output back from the record."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from blueclaw.agent.history import SHOWN_BYTES
from blueclaw.agent.tools.base import Scope, Tool, ToolError, tool
from blueclaw.errors import UsageError
from blueclaw.record.events import OWN_SOURCE, StepEnded
from blueclaw.record.query import Filter
from blueclaw.store.store import Store

PAGE_BYTES = SHOWN_BYTES - 200


class RecallOutput(Struct):
    """Read a masked or shortened tool output again, from byte offset."""

    id: str
    offset: int = 0


def recall_tool() -> Tool:
    """The tool. Where redaction changed an output of this process, the model gets the real text."""

    def recall(arguments: RecallOutput, scope: Scope) -> StepEnded:
        store, originals = scope.turn.recorder.store, scope.turn.originals
        run_ids = _conversation(store, scope.turn.recorder.run_id)
        outcome = next(filter(None, (store.step_outcome(run_id, arguments.id) for run_id in run_ids)), None)
        if outcome is None:
            raise ToolError(f"This conversation has no output with the id {arguments.id!r}.", "not_found")
        if arguments.id in originals:
            originals[scope.step] = _page(originals[arguments.id], arguments.offset)
        page = _page(outcome.output or outcome.error or "", arguments.offset)
        return StepEnded(at=0, status="success", output=page, images=outcome.images)

    return tool("recall_output", RecallOutput, recall, read_only=True, kind="notes")


def _page(text: str, offset: int) -> str:
    data, start = text.encode(errors="replace"), max(0, offset)
    page = data[start : start + PAGE_BYTES].decode(errors="ignore")
    if start + PAGE_BYTES >= len(data):
        return page
    end = start + len(page.encode())
    return f"{page}\n[{len(data) - end:,} more bytes from offset {end}]"


def _conversation(store: Store, run_id: str | None) -> Iterator[str]:
    """This run, the others of its session, then those of the session that it was forked from."""
    with suppress(UsageError):  # a parent may have been purged
        while run_id:
            yield run_id
            session = store.summaries(Filter(session=store.run(run_id).summary.session_id, source=OWN_SOURCE))
            yield from (summary.run_id for summary in session)
            run_id = session[-1].parent_run_id
