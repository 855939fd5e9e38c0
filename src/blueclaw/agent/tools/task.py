"""task: runs a subagent, which is the same loop with a fresh context."""

from collections.abc import Callable

from msgspec import Struct

from blueclaw.agent.loop import Loop, NoAnswer
from blueclaw.agent.stop import Stopped
from blueclaw.agent.tools.base import Scope, Tool, ToolError, tool
from blueclaw.agent.tools.toolbox import Toolbox
from blueclaw.agent.turn import Turn


class Task(Struct):
    """Give a task to a subagent that sees only this prompt. read_only ones run side by side."""

    prompt: str
    read_only: bool = False


def task_tool(toolbox: Callable[[], Toolbox], new_loop: Callable[[Turn, Toolbox, str], Loop]) -> Tool:
    """The tool. A subagent has the agent's other tools, so it cannot start subagents of its own."""

    def run(arguments: Task, scope: Scope) -> str:
        if not arguments.prompt.strip():
            raise ToolError("The prompt is empty.", "schema")
        tools = toolbox().only(lambda each: each.kind != "subagent")
        if arguments.read_only:
            tools = tools.only(lambda each: each.is_safe_when_read_only)
        loop = new_loop(scope.turn.for_subagent(scope.step, arguments.read_only), tools, arguments.prompt)
        try:
            loop.run()
        except NoAnswer as failure:
            raise ToolError(f"The subagent failed. {failure.reason}", "unknown", loop.answer) from None
        except Stopped as stopped:  # such as a limit, which is the whole run's
            scope.stop.request(stopped.status, stopped.reason)
            raise
        return loop.answer

    return tool("task", Task, run, kind="subagent")
