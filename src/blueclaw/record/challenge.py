"""The note that blueclaw's loop leaves when it sends a contradicted answer back to the model."""

from blueclaw.record.events import Noted
from blueclaw.record.run import Run

CHALLENGE = "challenge"


def challenge(reason: str, prompt: str) -> Noted:
    """Make the note. The loop adds the attribute `answer`, which is the one sent back."""
    return Noted(at=0, id=CHALLENGE, name=CHALLENGE, message=reason, attributes={"prompt": prompt})


def challenge_in(run: Run) -> Noted | None:
    """The run's note, if its answer was sent back."""
    return next(
        (note for note in run.notes if note.name == CHALLENGE and isinstance(note.attributes.get("prompt"), str)), None
    )
