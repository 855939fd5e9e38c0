"""Checks what the glance relies on: hooks, and the signals of running agents."""

from collections.abc import Iterator

from blueclaw.app.diagnose.diagnosis import Diagnosis
from blueclaw.config.settings import Settings
from blueclaw.errors import UsageError
from blueclaw.glance import hook_settings
from blueclaw.record import clock

UNFAMILIAR_FOR = 7 * clock.DAY


def check_hooks(settings: Settings) -> Iterator[Diagnosis]:
    """Check the hooks that are installed for the user and for this project."""
    for project in (False, True):
        try:
            found = hook_settings.status(hook_settings.settings_file(project), settings.home)
        except (UsageError, OSError) as error:
            yield Diagnosis("hooks", False, str(error), "Correct that file, since Claude Code cannot use it either.")
            continue
        if found.problem:
            detail = f"They are in {found.file}, but {found.problem}."
            fix = "Run `blueclaw hooks install --project`." if project else "Run `blueclaw hooks install`."
            yield Diagnosis("hooks", False, detail, "Remove that setting." if "disableAllHooks" in detail else fix)
        elif found.events:
            yield Diagnosis("hooks", True, f"installed in {found.file}")


def check_signals(settings: Settings) -> Iterator[Diagnosis]:
    """Claude Code's signals change from version to version, and the glance only knows those that it has met."""
    from blueclaw.glance.board import Board
    from blueclaw.glance.hook_settings import SEEN_VERSIONS, cli_version, parse_version
    from blueclaw.glance.roster import CLAUDE, claude_registries
    from blueclaw.store.store import Store

    with Store(None) as store, Board(store, settings.config.glance, settings.home).roster() as roster:
        roster.take_registry(CLAUDE, claude_registries())
    lately = clock.now() - UNFAMILIAR_FOR
    if unfamiliar := [oddity for oddity, met in roster.unfamiliar.items() if met > lately]:
        detail = f"Claude Code has sent what this blueclaw does not know: {'; '.join(unfamiliar)}."
        yield Diagnosis("glance", False, detail, "Upgrade blueclaw. Until then, some states may read `unknown`.")
    if version := max(filter(None, [cli_version(), *map(parse_version, roster.versions)]), default=None):
        name, *seen = (".".join(map(str, numbers)) for numbers in (version, *SEEN_VERSIONS))
        unseen = f"is a version that this blueclaw has not seen (it was tried with {' and '.join(seen)})"
        yield Diagnosis("glance", True, f"Claude Code {name} {'is known' if version in SEEN_VERSIONS else unseen}")
