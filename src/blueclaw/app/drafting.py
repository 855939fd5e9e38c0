"""`blueclaw test --from-trace`: a spec for a recorded conversation, with the files that it began from."""

import os
import stat
from pathlib import Path
from typing import NamedTuple

from blueclaw.agent.sandbox.temp import remove_tree
from blueclaw.app.fork import write_files_before
from blueclaw.config.settings import Settings
from blueclaw.errors import UsageError, Warn
from blueclaw.record.redaction import Redactor
from blueclaw.store.store import Store
from blueclaw.suite.from_trace import draft_spec

MOST_INLINE_FILES, MOST_INLINE_BYTES = 8, 4_000
NAMED_FILES, MOST_SEARCHED_BYTES = 10, 1_000_000


class DraftedSpec(NamedTuple):
    """The text of a spec, and the folder that was written for it if it needs one."""

    spec: str
    fixture: Path | None


def draft_case(store: Store, settings: Settings, reference: str, output: Path | None, warn: Warn) -> DraftedSpec:
    """Drafts from a conversation, or from its turns up to a run. `output` is where the spec is to go."""
    runs = [store.for_export(run_id, store.redactor, messages=False)[0] for run_id in _turns(store, reference)]
    folder = output.with_suffix(".fixture") if output else Path(f"{runs[-1].summary.run_id}.fixture")
    if os.path.lexists(folder):
        raise UsageError(f"{folder} exists, and was left as it is. Move it, or choose another name with -o.")
    draft_spec(runs, {}, None)  # fails before anything is written
    try:
        for warning in write_files_before(store, settings, runs[0], folder.absolute()):
            warn(warning)
    except UsageError as error:
        warn(f"{error} Add those that the case needs as `files` or a `fixture`.")
        return DraftedSpec(draft_spec(runs, {}, None), None)
    if (files := _few_texts(folder, store.redactor)) is None:
        if secret := _files_with_secrets(folder, store.redactor):
            more = f" and {len(secret) - NAMED_FILES} more" if len(secret) > NAMED_FILES else ""
            warn(f"Before you commit {folder}, take the secrets out of {', '.join(secret[:NAMED_FILES])}{more}.")
        return DraftedSpec(draft_spec(runs, {}, folder.name), folder)
    remove_tree(folder)
    return DraftedSpec(draft_spec(runs, files, None), None)


def _turns(store: Store, reference: str) -> list[str]:
    found = store.find(reference)
    if not isinstance(found, str):
        return [turn.run_id for turn in store.turns(found)]
    conversation = store.run(found).summary.conversation
    run_ids = [turn.run_id for turn in store.turns(conversation)] if conversation else [found]
    return run_ids[: run_ids.index(found) + 1]


def _few_texts(folder: Path, redactor: Redactor) -> dict[str, str] | None:
    """The folder's files, if a spec can hold them all exactly: a few plain texts with no secret."""
    files: dict[str, str] = {}
    size = 0
    for path in folder.rglob("*"):
        about = path.lstat()
        if stat.S_ISDIR(about.st_mode):
            continue
        size += about.st_size
        is_plain = stat.S_ISREG(about.st_mode) and not about.st_mode & stat.S_IXUSR
        if not is_plain or size > MOST_INLINE_BYTES or len(files) == MOST_INLINE_FILES:
            return None
        text = path.read_bytes().decode(errors="surrogateescape")
        if redactor.text(text) != text:  # which also changes bytes that are not UTF-8
            return None
        files[str(path.relative_to(folder))] = text
    return dict(sorted(files.items()))


def _files_with_secrets(folder: Path, redactor: Redactor) -> list[str]:
    """List the text files that hold a secret. A fixture has to be exact, so they cannot be redacted."""
    found = []
    for path in sorted(folder.rglob("*")):
        if stat.S_ISREG(path.lstat().st_mode):
            with path.open("rb") as file:
                text = file.read(MOST_SEARCHED_BYTES).decode(errors="replace")
            if "\0" not in text and redactor.text(text) != text:
                found.append(str(path.relative_to(folder)))
    return found
