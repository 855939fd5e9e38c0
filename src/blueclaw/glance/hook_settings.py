"""Installs an agent's hooks, which watch it and may guard it, and says whether they can work."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from blueclaw.atomic import replace_file
from blueclaw.errors import UsageError
from blueclaw.glance import disk, settings_file
from blueclaw.glance.settings_file import MARK
from blueclaw.glance.spool import SPOOL
from blueclaw.sources.hooks import Hooks
from blueclaw.sources.registry import all_sources

WATCH_SCRIPT, GUARD_SCRIPT = "hook.sh", "guard.sh"
GUARD_SOURCE = Path(__file__).with_name(GUARD_SCRIPT)
WATCH_SECONDS, GUARD_SECONDS = 5, 20


class HookStatus(Struct, kw_only=True):
    """How one agent's hooks stand."""

    agent: str
    file: str
    installed: bool = False
    guard: bool = False
    events: list[str] = []
    missing: list[str] = []  # that this version of the agent has
    problem: str | None = None
    fix: str | None = None


def watch_command(home: Path) -> str:
    """Return the watching hook. Whatever becomes of its script, it reads its input, prints nothing and succeeds."""
    return f"exec >/dev/null 2>&1; (. {shlex.quote(str(home / 'glance' / WATCH_SCRIPT))}) || cat; {MARK}"


def guard_command(home: Path, agent: str, moment: str) -> str:
    """Return the guarding hook. Whatever becomes of its script, it reads its input and succeeds."""
    script, arguments = shlex.quote(str(home / "glance" / GUARD_SCRIPT)), shlex.join([agent, moment])
    return f"exec 2>/dev/null; (set -- {arguments}; . {script}) || cat >/dev/null; {MARK}"


class Installation:
    """One agent's hooks, in the user's settings or in those of the present folder."""

    def __init__(self, agent: str, title: str, hooks: Hooks, home: Path, project: bool) -> None:
        self.agent, self.title, self.hooks, self._home, self._project = agent, title, hooks, home, project
        self.path = hooks.settings_file(project)
        self._is_own_file = hooks.own_file({}) is not None

    def install(self, guard: bool) -> bool:
        """Put the hooks in place, with or without the guard, and say whether the agent's file changed."""
        if not (commands := self._commands(guard)):
            return self.uninstall()
        for script in self._scripts(guard):
            _install_script(self._home, script)
        if not self._is_own_file:
            entries = {event: [self.hooks.entry(*each) for each in listed] for event, listed in commands.items()}
            return settings_file.add_hooks(self.path, entries)
        content, present = self._own_content(), settings_file.read(self.path)
        if present is not None and MARK.encode() not in present:
            raise UsageError(f"{self.path} is not blueclaw's. It was left as it is.")
        settings_file.write(self.path, content)
        return content != present

    def uninstall(self) -> bool:
        """Take the hooks out, and say whether they were there."""
        if not self._is_there():
            return False
        if self._is_own_file:
            self.path.unlink()
            return True
        return settings_file.remove_hooks(self.path)

    def status(self) -> HookStatus:
        """Say what is installed, and what keeps it from working."""
        found = HookStatus(agent=self.agent, file=str(self.path), installed=self._is_there())
        if not found.installed:
            return found
        content, switch = settings_file.read(self.path), None
        if self._is_own_file:
            found.guard, found.events = True, list(self.hooks.guarded_now())
            is_here = content == self._own_content()
        else:
            settings = settings_file.parsed(self.path, content)
            present, switch = settings_file.commands_in(settings), self.hooks.switched_off(settings)
            commands = {command for listed in present.values() for command in listed}
            found.guard, found.events = any(GUARD_SCRIPT in command for command in commands), list(present)
            is_here = commands <= {command for listed in self._commands(True).values() for command, _ in listed}
        wanted = self._commands(found.guard)
        found.missing = [event for event in wanted if event not in found.events]
        if switch:
            found.problem, found.fix = f"{switch} is set, so they do not run", "Remove that setting."
            return found
        if not is_here:
            found.problem = f"they do not write to {self._home}, or are another version's"
        elif not all(_is_current(self._home, script) for script in self._scripts(found.guard)):
            found.problem = "their script is missing"
        elif set(found.events) != set(wanted):
            found.problem = f"they are for another version of {self.title}"
        if found.problem:
            found.fix = "Run `blueclaw hooks install --project`." if self._project else "Run `blueclaw hooks install`."
        return found

    def _is_there(self) -> bool:
        content = settings_file.read(self.path)
        if self.hooks.watch_script:  # its settings matter to the glance, so a damaged file is worth an error
            settings_file.parsed(self.path, content, self.hooks.guarded)
        return MARK.encode() in (content or b"")

    def _commands(self, guard: bool) -> dict[str, list[tuple[str, int]]]:
        """Return each event's commands, with their time limits."""
        commands = {event: [(watch_command(self._home), WATCH_SECONDS)] for event in self.hooks.watched()}
        for event, moment in self.hooks.guarded_now().items() if guard else ():
            commands.setdefault(event, []).append((guard_command(self._home, self.agent, moment), GUARD_SECONDS))
        return commands

    def _own_content(self) -> bytes:
        commands = {event: listed[0][0] for event, listed in self._commands(guard=True).items()}
        return os.fsencode(self.hooks.own_file(commands) or "")

    def _scripts(self, guard: bool) -> list[Path]:
        return [script for script in (self.hooks.watch_script, GUARD_SOURCE if guard else None) if script]


def renew_scripts(home: Path) -> None:
    """Replace the installed scripts that are another release's, or that name a Python which is gone."""
    watching = [hooks.watch_script for source in all_sources() if (hooks := source.hooks())]
    for script in filter(None, [*watching, GUARD_SOURCE]):
        with suppress(OSError):
            if (home / "glance" / script.name).exists() and not _is_current(home, script):
                _install_script(home, script)


def _install_script(home: Path, script: Path) -> None:
    """Copy a script to the data folder, after the lines that tell it where things are."""
    spool, guard = (disk.glance_folder(home, name) for name in (SPOOL, disk.GUARD))
    values = {"python": sys.executable, "data": home, "spool": spool, "guarded": guard}
    assigned = " ".join(f"{name}={shlex.quote(str(value))}" for name, value in values.items())
    heading = f'{assigned}\nblueclaw() {{ BLUECLAW_HOME=$data "$python" -P -m blueclaw "$@"; }}\n'
    replace_file(disk.glance_folder(home) / script.name, os.fsencode(heading) + script.read_bytes())


def _is_current(home: Path, script: Path) -> bool:
    installed, body = settings_file.read(home / "glance" / script.name) or b"", script.read_bytes()
    if not (installed.endswith(body) and installed.startswith(b"python=")):
        return False
    return os.path.exists(shlex.split(os.fsdecode(installed.removesuffix(body)))[0].removeprefix("python="))


def installations(home: Path, project: bool, names: tuple[str, ...] = ()) -> Iterator[Installation]:
    """Yield those of the named agents; by default, of every agent that can be watched or is on this machine."""
    with_hooks = {source.name: (source, hooks) for source in all_sources() if (hooks := source.hooks())}
    for name in set(names) - with_hooks.keys():
        raise UsageError(f"There are no hooks for {name!r}. The agents are {', '.join(with_hooks)}.")
    for name, (source, hooks) in with_hooks.items():
        installation = Installation(name, source.title, hooks, home, project)
        files = [installation.path, *source.roots()]
        is_here = hooks.watch_script or shutil.which(hooks.program) or any(path.exists() for path in files)
        if name in names or (is_here and not names):
            yield installation
