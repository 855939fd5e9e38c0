"""`blueclaw doctor`."""

from collections.abc import Iterator

import click

from blueclaw.app.diagnose.diagnosis import Diagnosis
from blueclaw.app.diagnose.report import diagnose
from blueclaw.cli.opening import open_store
from blueclaw.cli.options import json_option
from blueclaw.errors import UsageError
from blueclaw.views import text
from blueclaw.views.output import leave, note, show


@click.command()
@click.option("--rebuild", is_flag=True, help="First replace the store's caches, damaged or not, from its events.")
@json_option
def doctor(rebuild: bool, as_json: bool) -> None:
    """Check the config, keys, sandbox, MCP servers, store and hooks.

    \b
    Example:
      blueclaw doctor
    """
    if rebuild:
        from blueclaw.app.diagnose import rebuild as rebuilding

        rebuilding.rebuild(open_store(current=False), lambda message: note(message, "dim"))
    diagnoses = [*diagnose(read_events=not rebuild)]
    show(diagnoses, as_json, _lines)
    failed = {diagnosis.check for diagnosis in diagnoses if not diagnosis.ok}
    if failed:
        leave(UsageError.exit_status if "config" in failed else 1)


def _lines(diagnoses: list[Diagnosis]) -> Iterator[str]:
    for diagnosis in diagnoses:
        sign = text.paint(*text.mark("success" if diagnosis.ok else "error"))
        for number, line in enumerate(text.wrapped(diagnosis.detail, " " * 12)):
            yield f"{sign} {diagnosis.check:<10}{line[12:]}" if number == 0 else line
        if diagnosis.fix:
            yield from text.wrapped(f"Fix: {diagnosis.fix}", " " * 12, "yellow")
