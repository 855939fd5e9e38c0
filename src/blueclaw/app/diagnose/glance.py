"""Checks what the glance relies on: hooks, and the signals of running agents."""

from collections.abc import Iterator

from blueclaw.app.diagnose.diagnosis import Diagnosis
from blueclaw.config.settings import Settings
from blueclaw.errors import UsageError
from blueclaw.glance.hook_settings import installations, renew_scripts
from blueclaw.record import clock

UNFAMILIAR_FOR = 7 * clock.DAY


def check_hooks(settings: Settings) -> Iterator[Diagnosis]:
    """Check the hooks that are installed for the user and for this project."""
    renew_scripts(settings.home)
    every = (each for project in (False, True) for each in installations(settings.home, project))
    for each in {each.path: each for each in every}.values():
        try:
            found = each.status()
        except (UsageError, OSError) as error:
            yield Diagnosis("hooks", False, str(error), f"Correct that file, since {each.title} cannot use it either.")
            continue
        if found.problem:
            yield Diagnosis("hooks", False, f"They are in {found.file}, but {found.problem}.", found.fix)
        elif found.installed:
            yield Diagnosis("hooks", True, f"installed in {found.file}{', with the guard' if found.guard else ''}")


def check_signals(settings: Settings) -> Iterator[Diagnosis]:
    """Name what running agents have sent that the glance does not know, and versions that it was not tried with."""
    from blueclaw.glance.tracker import opened_tracker

    with opened_tracker(settings.home, settings.redactor()) as tracker:
        tracker.take_sources()
    lately = clock.now() - UNFAMILIAR_FOR
    if unfamiliar := [oddity for oddity, met in tracker.unfamiliar.items() if met > lately]:
        detail = f"An agent has sent what this blueclaw does not know: {'; '.join(unfamiliar)}."
        yield Diagnosis("glance", False, detail, "Upgrade blueclaw. Until then, some states may read `unknown`.")
    for each in installations(settings.home, project=False):
        running = [name.partition(" ")[2] for name in tracker.versions if name.startswith(f"{each.agent} ")]
        version, tried = running[-1] if running else each.hooks.installed_version(), each.hooks.tried_versions
        if version and tried:
            unseen = f"is a version that this blueclaw has not seen (it was tried with {' and '.join(tried)})"
            yield Diagnosis("glance", True, f"{each.title} {version} {'is known' if version in tried else unseen}")
