"""Steps through a recorded run at the keyboard."""

import re

import click

from blueclaw.record.run import Run
from blueclaw.views import text
from blueclaw.views.output import note, show_lines
from blueclaw.views.shapes import RunShape, messages_shape
from blueclaw.views.show import heading, message_lines, step_lines

PREVIEW_LINES = 12
KEYS = "[Enter] next · [b]ack · [g]o N · [o]utput · [m]essages · [q]uit"


def all_steps(shape: RunShape) -> list[str]:
    """Draw every step whole, for output that is no terminal."""
    lines = list(heading(shape))
    for step in shape["steps"]:
        lines += ["", *step_lines(step)]
    return [*lines, "", *_ending(shape)]


def step_through(run: Run, shape: RunShape) -> None:
    """Show one step at a time, and ask where to go next."""
    steps, at = shape["steps"], 0
    show_lines([*heading(shape), "", *step_lines(steps[0], PREVIEW_LINES)])
    while True:
        said = click.prompt(f"{at + 1}/{len(steps)} {KEYS}", default="", show_default=False, prompt_suffix=" > ")
        said = said.strip().lower()
        number = re.sub(r"^g(o(to)?)?\s*", "", said)
        if said in ("", "n", "next") and at == len(steps) - 1:
            show_lines(["", *_ending(shape)])
            return
        if said in ("q", "quit"):
            return
        if said in ("o", "output"):
            show_lines(step_lines(steps[at]))
            continue
        if said in ("m", "messages"):
            show_lines(message_lines(messages_shape(run, run.steps[at])))
            continue
        if said in ("", "n", "next"):
            at += 1
        elif said in ("b", "back"):
            at = max(0, at - 1)
        elif number.isdecimal() and 1 <= int(number[:9]) <= len(steps):
            at = int(number) - 1
        else:
            note(f"Type one of the keys, or a step's number from 1 to {len(steps)}.", "dim")
            continue
        show_lines(["", *step_lines(steps[at], PREVIEW_LINES)])


def _ending(shape: RunShape) -> list[str]:
    endings = (("Answer", shape["answer"]), ("Stopped", shape["error"]))
    return [line for label, content in endings if content for line in text.labelled(label, content)]
