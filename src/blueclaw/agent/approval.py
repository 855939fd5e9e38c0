"""Decides what needs a person's yes, and records each decision."""

import threading
from collections.abc import Callable, Iterable
from typing import Literal

from blueclaw.agent.stop import Stop
from blueclaw.agent.turn import Turn
from blueclaw.config.schema import Need
from blueclaw.record.events import ApprovalAsked, ApprovalDecided
from blueclaw.record.writer import short_id

Decision = Literal["once", "conversation", "no"]
Asker = Callable[[Need, str, Stop], Decision]


class Denied(Exception):
    """A tool call was not allowed, and the model is told why."""


class Approvals:
    """The grants of one conversation, and the means to ask for more."""

    def __init__(self, by_config: Iterable[str], by_flag: Iterable[str], ask: Asker | None) -> None:
        """A grant is a kind of need, `all`, or one domain. Without `ask`, the rest is denied."""
        self._grants = dict.fromkeys(by_config, "config") | dict.fromkeys(by_flag, "flag")
        self._ask = ask
        self._one_at_a_time = threading.Lock()

    def forget_conversation(self) -> None:
        """Drop the grants that were given for this conversation."""
        self._grants = {grant: by for grant, by in self._grants.items() if by != "conversation"}

    def require(self, turn: Turn, step: str, need: Need, subject: str) -> None:
        """Record a request for approval and its decision. Raises `Denied` unless it is granted."""
        recorder, approval = turn.recorder, short_id()
        with self._one_at_a_time:
            turn.stop.check()
            recorder.write(ApprovalAsked(at=recorder.now(), id=approval, step=step, need=need, subject=subject))
            granted, by = False, "user"
            try:
                granted, by = self._decide(turn, need, subject)
            finally:
                recorder.write(ApprovalDecided(at=recorder.now(), id=approval, granted=granted, by=by))
        if not granted:
            grant = subject if need == "domain" else need
            why = "The user said no." if by == "user" else f"Nobody is here to approve; `--allow {grant}` would."
            raise Denied(f"Denied: this needs approval, as it {describe(need, subject)}. {why}")

    def _decide(self, turn: Turn, need: Need, subject: str) -> tuple[bool, str]:
        for grant, by in self._grants.items():
            if grant in (need, "all") or (need == "domain" and within_domain(subject, grant)):
                return True, by
        if self._ask is None:
            return False, "policy"
        answer = self._ask(need, subject, turn.stop)
        if answer == "conversation":
            self._grants[subject if need == "domain" else need] = "conversation"
        return answer != "no", "user"


def describe(need: Need, subject: str) -> str:
    """Why a call needs approval, as words that follow "it"."""
    return {
        "domain": f"contacts {subject}, which is not on the allowlist",
        "network": "uses the network",
        "wipe": "could wipe the workspace or uncommitted work",
        "unsandboxed": "would run without a full sandbox (see `blueclaw doctor`)",
    }[need]


def within_domain(host: str, domain: str) -> bool:
    """Whether a host is the domain or one of its subdomains."""
    return host == domain or host.endswith(f".{domain}")
