"""The old names of what is in `run_text`, until their callers have moved."""

from blueclaw.agent.run_text import fitted, head_and_tail
from blueclaw.agent.run_text import run_as_text as run_ledger
from blueclaw.agent.run_text import step_passages as step_entries

__all__ = ["fitted", "head_and_tail", "run_ledger", "step_entries"]
