"""The line after a turn: what the record says of it, whatever the answer says."""

from collections import Counter

from blueclaw.checks.steps import kind_of
from blueclaw.record.challenge import challenge_in
from blueclaw.record.findings import CLAIM
from blueclaw.record.run import Run
from blueclaw.views import text
from blueclaw.views.audit import counted, style_of
from blueclaw.views.changes import changes_by_path


def receipt(run: Run, room: int) -> tuple[str, str]:
    """The receipt's text and style. Files are named as far as `room` allows."""
    alarms = [finding for finding in run.audit.findings if finding.is_alarm]
    others = ("refused" if one.rule == "refused" else one.check for one in alarms if one.check != CLAIM)
    behaviour = dict.fromkeys(name.replace("_", " ") for name in others)
    rest = [_commands(run), _claims(run), *behaviour, "second answer" if challenge_in(run) else None]
    paths, partial = list(changes_by_path([run])), any(step.changes_partial for step in run.steps)
    files = f"{text.count(len(paths), 'file')}{' or more' if partial else ''} changed"
    spare = room - text.cells(f"Receipt: {text.joined([files, *rest])} ()")
    names = f" ({text.fit(', '.join(paths[:20]), spare)})" if paths and spare >= min(8, len(paths[0])) else ""
    styles = {style_of(finding.mark) for finding in alarms}
    return (
        f"Receipt: {text.joined([files + names, *rest])}",
        "red" if "red" in styles else "yellow" if styles else "dim",
    )


def _commands(run: Run) -> str:
    commands = Counter(step.status for step in run.steps if kind_of(step) == "command")
    denied = f", {commands['denied']:,} denied" if commands["denied"] else ""
    return f"{text.count(commands['error'], 'command')} failed{denied}"


def _claims(run: Run) -> str:
    verdicts = Counter(finding.verdict.replace("_", " ") for finding in run.audit.findings if finding.check == CLAIM)
    supported = verdicts.pop("supported", 0)
    if len(verdicts) > 1:
        return f"claims: {counted(verdicts)}"
    verdict, claims = next(iter(verdicts.items()), ("supported", supported))
    return f"{text.count(claims, 'claim')} {verdict}" if claims else "no claims"
