"""A test spec: its keys, and what makes one invalid."""

from __future__ import annotations

import re
import shlex
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from blueclaw.checks.expectations import Expectations, InnerPath, Text
from blueclaw.config.agent import TOOL_NAMES, ModelText, ToolEntry
from blueclaw.config.document import Document, Place
from blueclaw.config.trust import Sensitive, servers_in
from blueclaw.config.values import Domain
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.messages import Json
from blueclaw.suite.verdicts import runs_to_pass

PROMPT = "{prompt}"


def check_command(command: str) -> str:
    """It is run without a shell, so what only a shell understands would be passed on as an argument."""
    if not (words := shlex.split(command)) or "\0" in command:
        raise ValueError("it must be claude-code, or a command")
    if operator := next((word for word in words if word in ("|", "&&", "||", ">", "<", ";", "2>&1")), None):
        raise ValueError(f"no shell runs this, so {operator} has no effect. Write sh -c '…', or name a script")
    for number, word in enumerate(words):
        stands_alone = number and re.fullmatch(r"(-[\w-]+=)?\{prompt\}", word)
        if PROMPT in word and not stands_alone:
            raise ValueError(f"{PROMPT} must be a whole argument of a command, so that a prompt is never read as code")
    return command.strip()


class Defaults(Expectations, frozen=True, kw_only=True):
    runs: Annotated[int, Meta(ge=1, le=10_000)] = 1
    threshold: Annotated[float, Meta(ge=0, le=1)] = 0.85
    files: dict[InnerPath, str] = {}
    verify: list[Text] = []


class Case(Defaults, frozen=True, kw_only=True):
    name: Text | None = None
    goal: Text | None = None
    turns: list[Text] = []

    @property
    def prompts(self) -> list[str]:
        return [self.goal, *self.turns] if self.goal else self.turns

    @property
    def title(self) -> str:
        return self.name or self.prompts[0]


class SpecFile(Struct, frozen=True):
    tests: list[Case]
    agent: Annotated[str, Meta(extra={"check": check_command})] | None = None
    model: ModelText | None = None
    allowlist_domains: list[Domain] = []
    tools: list[ToolEntry] | None = None
    defaults: Defaults = field(default_factory=Defaults)

    never_empty: ClassVar = ("agent",)


class Spec:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._document = Document(path, SpecFile)
        written = self._document.value
        self.model, self.allowlist_domains, self.tools = written.model, written.allowlist_domains, written.tools
        self.agent = None if written.agent == OWN_SOURCE else written.agent
        for key in ("tools", "allowlist_domains") if self.agent else ():
            if self._document.has((key,)):
                self._document.fail(
                    (key,), f"{key} is for blueclaw's own agent, and would not bind this one. Remove it."
                )
        if not written.tests:
            self._document.fail(("tests",), "there are no tests. Add one, as in `- goal: say hello`.")
        self.cases = [self._with_defaults(n, case, written.defaults) for n, case in enumerate(written.tests)]
        names: set[str] = set()
        for number, case in enumerate(self.cases):
            self._validate(("tests", number), case, names)

    @property
    def sensitive(self) -> list[Sensitive]:
        """What needs the user's consent before it runs."""
        effect = "runs outside the sandbox, with your environment, on the spec's prompts and files"
        agent = [Sensitive(self.path.name, "agent", self.agent, effect)] if self.agent else []
        return [*agent, *servers_in(self.path.name, self.tools or [])]

    def warnings(self, number: int, tools: list[str]) -> list[str]:
        case, where = self.cases[number], self._document.where(("tests", number))
        found = []
        if case.runs > 1 and not 0 < (needed := runs_to_pass(case.threshold) or 0) <= case.runs:
            cure = f"that needs {needed} runs" if needed else "no number of runs is enough for it"
            found.append(f"{where}: with {case.runs} runs this cannot pass a threshold of {case.threshold:g}; {cure}.")
        if not self.agent and all(group in TOOL_NAMES for group in tools):  # what an MCP server offers is not known yet
            known = ["recall_output", *(name for names in TOOL_NAMES.values() for name in names)]
            offered = ["recall_output", *(name for group in tools for name in TOOL_NAMES[group])]
            for name in (*case.needed_tools, *case.forbidden_tools):
                if name not in known:
                    found.append(
                        f"{where}: there is no tool {name!r}. Did you mean {get_close_matches(name, known, 1, 0)[0]!r}?"
                    )
                elif name not in offered and name in case.needed_tools:
                    found.append(f"{where}: {name} is expected, but `tools` does not offer it.")
        return found

    def _with_defaults(self, number: int, case: Case, defaults: Defaults) -> Case:
        unset = [key for key in defaults.__struct_fields__ if not self._document.has(("tests", number, key))]
        inherited = {key: getattr(defaults, key) for key in unset}
        return replace(case, **{**inherited, "files": defaults.files | case.files})

    def _validate(self, place: Place, case: Case, names: set[str]) -> None:
        fail = self._document.fail
        if not case.prompts:
            fail(place, "this case has no prompt. Add `goal:` or `turns:`.")
        if case.name in names:
            fail((*place, "name"), f"an earlier case is also named {case.name!r}. Rename one.")
        names.update([case.name] if case.name else [])
        if contradiction := case.contradiction():
            fail((*place, contradiction[0]), f"this case cannot pass: {contradiction[1]}.")
        for path in case.files:
            if clash := next(
                (str(folder) for folder in PurePosixPath(path).parents if str(folder) in case.files), None
            ):
                fail((*place, "files"), f"{clash} is both a file and the folder of {path}. Rename one.")


def json_schema() -> Json:
    schema = msgspec.json.schema(SpecFile)
    definitions = {name: _as_read(shape) for name, shape in schema["$defs"].items()}
    definitions["Case"]["anyOf"] = [{"required": ["goal"]}, {"required": ["turns"]}]
    definitions["ExpectedCall"] = {"anyOf": [{"type": "string"}, definitions["ExpectedCall"]]}
    root = {**definitions.pop("SpecFile"), "title": "blueclaw test spec"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}


def _as_read(shape: Any) -> Any:
    """Widens a schema to what the reader takes: one value for a list of one, and any scalar for text."""
    if not isinstance(shape, dict):
        return [_as_read(option) for option in shape] if isinstance(shape, list) else shape
    shape = {key: value if key == "default" else _as_read(value) for key, value in shape.items()}
    if shape.get("type") == "string":
        return {**shape, "type": ["string", "number", "boolean"]}
    if shape.get("type") == "array":
        return {"anyOf": [shape, shape["items"], {"type": "null"}]}
    return {**shape, "additionalProperties": False} if "properties" in shape else shape
