"""Decides when to step into another agent's conversation, and records that it did."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.config.glance import GuardConfig
from blueclaw.glance import disk
from blueclaw.glance.guard_answer import audit_answer
from blueclaw.glance.histories import BYTES_A_LOOK, Histories
from blueclaw.glance.signals import Activity, subject_of
from blueclaw.record import clock
from blueclaw.record.challenge import challenge
from blueclaw.record.events import GUARD_NOTE, Noted
from blueclaw.sources.base import AgentSource
from blueclaw.sources.hooks import GuardRequest, Moment
from blueclaw.sources.live import LiveConversation
from blueclaw.store import journal, switches
from blueclaw.store.people import this_user
from blueclaw.store.store import Store

OPENING = "blueclaw's guard has stopped this turn:"


class Intervention(Struct, frozen=True):
    """A reason to step in."""

    kind: str  # claim, loop, cost or model
    causes: tuple[str, ...]  # none of which is a reason a second time
    reason: str  # for the record
    message: str  # for the agent and its user
    run_key: str | None = None
    answer: str | None = None  # that is sent back


class _GuardState(Struct):
    causes: set[str] = set()
    model: str | None = None  # as a hook last named it
    named_at: int = 0


class Guard:
    """Guards one conversation."""

    def __init__(self, store: Store, config: GuardConfig, home: Path, source: AgentSource, request: GuardRequest):
        self._store, self._config, self._home, self._source, self._request = store, config, home, source, request
        self._live = LiveConversation(session_id=request.session_id, pid=0, path=request.path, cwd=request.cwd)
        self._file = disk.glance_folder(home, disk.GUARD) / disk.name_for(request.session_id)
        self.activity = Activity()  # as of the latest check

    def note_model(self) -> None:
        """Remember the model that the request names, since the history shows a model only once it has been used."""
        memory = self._memory()
        if self._request.model and self._request.model != memory.model:
            disk.save(self._file, replace(memory, model=self._request.model, named_at=clock.now()))

    def check(self, moment: Moment) -> Intervention | None:
        """Return a reason to step in now, if there is one that has not been used."""
        memory = self._memory()
        if moment == "answer":
            return self._false_claim(memory) if self._config.claims and not self._request.was_sent_back else None
        # A prompt does not wait for a long history to be read. Its first tool call is checked in full.
        histories = Histories(self._store, self._home, BYTES_A_LOOK if moment == "prompt" else None)
        self.activity = histories.of_source(self._source, self._live)
        found = [self._disabled_model(memory), self._cost(), self._loop() if moment == "tool" else None]
        return next((each for each in found if each and memory.causes.isdisjoint(each.causes)), None)

    def awaits_model(self) -> bool:
        """Tell whether some model is disabled while this conversation's is not known, as of the latest check."""
        is_known = self.activity.model_id or self._memory().model
        return not is_known and any(switch.disabled for switch in switches.current(self._store).values())

    def step_in(self, intervention: Intervention) -> bool:
        """Use up its causes and record it. Returns False if the agent is to go on after all."""
        with disk.locked(self._file.with_suffix(".lock"), 1) as held:
            memory = self._memory()
            is_new = held and memory.causes.isdisjoint(intervention.causes)  # parallel tool calls ask at once
            if not (is_new and disk.save(self._file, replace(memory, causes=memory.causes | {*intervention.causes}))):
                return False
        store, kind, now = self._store, intervention.kind, clock.now()
        if intervention.answer is None:
            note = Noted(at=now, id=f"{GUARD_NOTE}:{now}", name=GUARD_NOTE, message=intervention.reason)
        else:
            note = challenge(intervention.reason, intervention.message)
            note = replace(note, at=now, attributes=note.attributes | {"answer": intervention.answer})
        # A note alone makes no run: it joins its own once that is imported. The audit log has it at once.
        if key := intervention.run_key or self.activity.run_key:
            store.append({key: [note]}, imported=True)
        with store.db.transaction():
            journal.write(store.db, this_user(), f"guard.{kind}", self._request.session_id, source=self._source.name)
        return True

    def _memory(self) -> _GuardState:
        return disk.load(self._file, _GuardState) or _GuardState()

    def _disabled_model(self, memory: _GuardState) -> Intervention | None:
        is_newer = memory.named_at > self.activity.progressed or not self.activity.model_id
        model = (memory.model if is_newer else self.activity.model_id) or ""
        # Whoever serves it: agents seldom say. An ending such as `[1m]` only chooses the size of the context.
        switched, plain = switches.current(self._store), model.partition("[")[0]
        found = (switches.governing(switched, f"{name.partition('/')[0]}/{plain}") for name in switched)
        if not (switch := next((each for each in found if each and each.disabled), None)):
            return None
        why = f" ({switch.why})" if switch.why else ""
        reason = f"The model {model} has been disabled by {switch.who}{why}."
        return _stop("model", f"{switch.model}:{switch.at}", reason, "Choose another model.")

    def _cost(self) -> Intervention | None:
        cost, limit = self.activity.known_cost, self._config.max_cost
        if limit is None or cost <= limit:
            return None
        reason = f"The conversation has cost ${cost:,.4f}, which is more than guard.max_cost (${limit:g})."
        return _stop("cost", str(limit), reason, "The user may send a new prompt to go on all the same.")

    def _loop(self) -> Intervention | None:
        activity, next_call = self.activity, self._request.tool_input
        if not (self._config.loops and activity.loop):
            return None
        # An agent that is about to try something else has left the loop by itself.
        if next_call and subject_of(next_call, self._store.redactor) not in activity.repeated:
            return None
        advice = "Do not repeat it. Tell the user what is in the way."
        return _stop("loop", activity.run_key or "", f"It is in a loop. {activity.loop}", advice)

    def _false_claim(self, memory: _GuardState) -> Intervention | None:
        from blueclaw.checks.challenge import challenge_text

        found = audit_answer(self._store, self._source, self._live, self._request.answer)
        if not found:
            return None
        key = found.run.summary.run_id
        # The same evidence is not held against a later answer.
        causes = {f"claim:{a.evidence_run or key}:{a.subject}:{a.steps}": a for a in found.alarms}
        fresh = {cause: alarm for cause, alarm in causes.items() if cause not in memory.causes}
        if not (text := challenge_text(found.run, list(fresh.values()))):
            return None
        message = self._store.redactor.text(text.prompt)
        return Intervention("claim", (f"answer:{key}", *fresh), text.reason, message, key, found.run.answer)


def _stop(kind: str, cause: str, reason: str, advice: str) -> Intervention:
    return Intervention(kind, (f"{kind}:{cause}",), reason, f"{OPENING} {reason} {advice}")
