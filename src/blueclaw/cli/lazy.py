"""A group of commands that imports only the one being run."""

import importlib
from typing import Any

import click


class LazyGroup(click.Group):
    """Imports a command when it is asked for, and lists the commands by job."""

    def __init__(self, *arguments: Any, lazy: dict[str, dict[str, str]], **options: Any) -> None:
        """`lazy` has the commands under each heading of the help, each as `module:attribute` within this package."""
        super().__init__(*arguments, **options)
        self.sections = lazy
        self.lazy = {name: place for commands in lazy.values() for name, place in commands.items()}

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        widest = max(map(len, self.lazy))
        for heading, names in self.sections.items():
            commands = {name: command for name in names if (command := self.get_command(ctx, name))}
            room = formatter.width - widest - 6
            with formatter.section(heading):
                formatter.write_dl(
                    [(name.ljust(widest), one.get_short_help_str(room)) for name, one in commands.items()]
                )

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.lazy)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.lazy:
            return None
        module, _, attribute = self.lazy[cmd_name].partition(":")
        command: click.Command = getattr(importlib.import_module(f"blueclaw.cli.{module}"), attribute)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self.lazy and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. {self._advice(ctx, args[0])}".strip())
        return super().resolve_command(ctx, args)

    def _advice(self, ctx: click.Context, typed: str) -> str:
        """What may have been meant: a command of another group, a near one of this, or a task for the agent."""
        from difflib import get_close_matches

        root = ctx.find_root().command
        assert isinstance(root, LazyGroup)
        trace = root.get_command(ctx, "trace")
        assert isinstance(trace, LazyGroup)
        if typed in root.lazy:
            return f"Did you mean `blueclaw {typed}`?"
        if typed in trace.lazy:
            return f"Did you mean `blueclaw trace {typed}`?"
        if " " in typed:
            return 'To give the agent a task: blueclaw run "…"'
        near = get_close_matches(typed, self.lazy, 1)
        return f"Did you mean {near[0]!r}?" if near else ""
