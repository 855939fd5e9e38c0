"""A test spec: its keys, and what makes one invalid."""

from __future__ import annotations

import re
import shlex
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, ClassVar, NoReturn

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from blueclaw.checks.expectations import Expectations, InnerPath, Text, check_path, check_pattern
from blueclaw.config.agent import TOOL_NAMES, ModelText, ToolEntry
from blueclaw.config.document import KeyPath, YamlFile
from blueclaw.config.trust import Sensitive, servers_in
from blueclaw.config.values import Domain
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.messages import Json
from blueclaw.record.redaction import encodable
from blueclaw.suite import variables
from blueclaw.suite.verdicts import runs_to_pass

PROMPT = "{prompt}"
UNGROUPED_TOOLS = ("recall_output", "skill")  # which no entry of `tools` names
TOP_DEFAULTS = ("fixture", "setup", "judge", "vars")


def check_command(command: str) -> str:
    """Checks the `agent` key. No shell runs it, so what only a shell understands would become an argument."""
    if not (words := shlex.split(command)) or "\0" in command:
        raise ValueError("it must be the name of an agent, such as claude-code, or a command")
    if operator := next((word for word in words if word in ("|", "&&", "||", ">", "<", ";", "2>&1")), None):
        raise ValueError(f"no shell runs this, so {operator} has no effect. Write sh -c '…', or name a script")
    for number, word in enumerate(words):
        stands_alone = number and re.fullmatch(r"(-[\w-]+=)?\{prompt\}", word)
        if PROMPT in word and not stands_alone:
            raise ValueError(f"{PROMPT} must be a whole argument of a command, so that a prompt is never read as code")
    return command.strip()


class Defaults(Expectations, frozen=True, kw_only=True):
    """The keys that a case can take from the spec's `defaults`."""

    runs: Annotated[int, Meta(ge=1, le=10_000)] = 1
    threshold: Annotated[float, Meta(ge=0, le=1)] = 0.85
    fixture: Text | None = None
    setup: list[Text] = []
    files: dict[InnerPath, str] = {}
    instructions: bool = True
    skills: bool = True
    unchanged: list[InnerPath] = []
    verify: list[Text] = []
    verify_fixture: Text | None = None
    verify_files: dict[InnerPath, str] = {}
    rubric: list[Text] = []
    judge: ModelText | None = None
    vars: list[dict[str, list[str]]] = []

    never_empty: ClassVar = (*Expectations.never_empty, "fixture", "unchanged", "verify", "rubric")


class Case(Defaults, frozen=True, kw_only=True):
    """A conversation to have, and what must hold afterwards."""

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
    """A spec as it is written."""

    tests: list[Case]
    agent: Annotated[str, Meta(extra={"check": check_command})] | None = None
    model: ModelText | None = None
    models: list[ModelText] = []
    allowlist_domains: list[Domain] = []
    tools: list[ToolEntry] | None = None
    defaults: Defaults = field(default_factory=Defaults)
    # As under `defaults`:
    fixture: Text | None = None
    setup: list[Text] = []
    judge: ModelText | None = None
    vars: list[dict[str, list[str]]] = []

    never_empty: ClassVar = ("agent", "fixture")


class Spec:
    """A spec that has been read and checked, with its defaults and `vars` applied to its cases."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, encodable(str(path))
        self._document = YamlFile(path, SpecFile)
        written, fail = self._document.value, self._document.fail
        self.models = list(dict.fromkeys([written.model] if written.model else written.models))
        self.allowlist_domains, self.tools = written.allowlist_domains, written.tools
        self.agent = None if written.agent == OWN_SOURCE else written.agent
        for key in ("tools", "allowlist_domains") if self.agent else ():
            if self._document.has((key,)):
                fail((key,), f"{key} is for blueclaw's own agent, and would not bind this one. Remove it.")
        if written.model and written.models:
            fail(("models",), "give `model` or `models`, and not both.")
        if not written.tests:
            fail(("tests",), "there are no tests. Add one, as in `- goal: say hello`.")
        self.cases: list[Case] = []
        self.setup_files: list[dict[str, str]] = []  # for each case, the files that are there before its `setup`
        self._places: list[KeyPath] = []
        self._names: set[str] = set()
        self._check_indentation(("defaults",), written.defaults)
        given_at_top = {key: getattr(written, key) for key in TOP_DEFAULTS if self._document.has((key,))}
        defaults = replace(written.defaults, **given_at_top)
        for number, case in enumerate(written.tests):
            self._add(("tests", number), case, defaults)

    @property
    def sensitive(self) -> list[Sensitive]:
        """What needs the user's consent. Without it, `setup` still runs, but with no network."""
        effect = "runs outside the sandbox, with your environment, on the spec's prompts and files"
        agent = [Sensitive(self.path.name, "agent", self.agent, effect)] if self.agent else []
        commands = dict.fromkeys(command for case in self.cases for command in case.setup)
        setup = [Sensitive(self.path.name, "setup", command, "may use the network") for command in commands]
        return [*agent, *servers_in(self.path.name, self.tools or []), *setup]

    def fail(self, number: int, key: str, problem: str) -> NoReturn:
        """Raises an error that names the line of a case's key, wherever the case has it from."""
        places = [(*self._places[number], key), (key,), ("defaults", key)]
        self._document.fail(next(filter(self._document.has, places), self._places[number]), problem)

    def warnings(self, number: int, tools: list[str]) -> list[str]:
        """What may keep a case from passing, though it is valid."""
        case, where = self.cases[number], self._document.where(self._places[number])
        found = []
        if case.runs > 1 and not 0 < (needed := runs_to_pass(case.threshold) or 0) <= case.runs:
            cure = f"that needs {needed} runs" if needed else "no number of runs is enough for it"
            found.append(f"{where}: with {case.runs} runs this cannot pass a threshold of {case.threshold:g}; {cure}.")
        if not self.agent and all(group in TOOL_NAMES for group in tools):  # what an MCP server offers is not known yet
            known = [name for names in TOOL_NAMES.values() for name in names]
            offered = [name for group in tools for name in TOOL_NAMES[group]]
            for name in (*case.needed_tools, *case.forbidden_tools):
                if name in UNGROUPED_TOOLS:
                    continue
                if name not in known:
                    near = get_close_matches(name, known, 1, 0.5)
                    advice = f"Did you mean {near[0]!r}?" if near else f"The tools are {', '.join(known)}."
                    found.append(f"{where}: there is no tool {name!r}. {advice}")
                elif name not in offered and name in case.needed_tools:
                    found.append(f"{where}: {name} is expected, but `tools` does not offer it.")
        return found

    def _add(self, place: KeyPath, written: Case, defaults: Defaults) -> None:
        """Adds a case once for each set of its `vars`."""
        self._check_indentation(place, written)
        unset = [key for key in defaults.__struct_fields__ if not self._document.has((*place, key))]
        case = replace(written, **{key: getattr(defaults, key) for key in unset})
        case = replace(
            case, files=defaults.files | written.files, verify_files=defaults.verify_files | written.verify_files
        )
        if not case.prompts:
            self._document.fail(place, "this case has no prompt. Add `goal:` or `turns:`.")
        # A setup that cases share runs once, so it cannot see the files of any one of them.
        setup_files = defaults.files if "setup" in unset else case.files
        try:
            for values in variables.combinations(case.vars, case, is_shared="vars" in unset):
                self.cases.append(_with_values(case, values))
                self.setup_files.append(variables.filled(setup_files, values) if case.setup else {})
                self._places.append(place)
                self._validate(place, self.cases[-1])
        except ValueError as error:
            self._document.fail((*place, "vars"), f"vars: {error}.")

    def _check_indentation(self, place: KeyPath, written: Defaults) -> None:
        """Refuse an assertion that is indented under a mapping of files, where it would check nothing."""
        for mapping in ("files", "verify_files", "expected_file_contains"):
            for key in getattr(written, mapping):
                is_like_a_key = "." not in key and get_close_matches(key, Case.__struct_fields__, cutoff=0.9)
                if is_like_a_key and self._document.has((*place, mapping, key)):
                    problem = f"{key} is indented under {mapping}, where it would name a file"
                    self._document.fail(
                        (*place, mapping, key), f"{problem}. Move it left, or write ./{key} for a file."
                    )

    def _validate(self, place: KeyPath, case: Case) -> None:
        fail = self._document.fail
        if case.name in self._names:
            fail((*place, "name"), f"an earlier case is also named {case.name!r}. Rename one.")
        if case.name:
            self._names.add(case.name)
        if (case.verify_files or case.verify_fixture) and not case.verify:
            fail(place, "this case has files for `verify`, but no `verify` command to use them. Add one.")
        if contradiction := case.contradiction():
            fail((*place, contradiction[0]), f"this case cannot pass: {contradiction[1]}.")
        for path in case.files:
            if clash := next(
                (str(folder) for folder in PurePosixPath(path).parents if str(folder) in case.files), None
            ):
                fail((*place, "files"), f"{clash} is both a file and the folder of {path}. Rename one.")


def _with_values(case: Case, values: dict[str, str]) -> Case:
    """The case with its placeholders filled. One whose title would not tell it from its siblings gets the values."""
    if not values:
        return case
    filled = msgspec.convert(variables.filled(msgspec.to_builtins(replace(case, vars=[])), values), Case)
    paths = [*filled.files, *filled.verify_files, *filled.unchanged, *filled.expected_files]
    for path in (*paths, *filled.expected_file_contains):
        check_path(path)
    call_patterns = [pattern for call in filled.expected_calls for pattern in call.args.values()]
    for pattern in (*filled.output_regex, *filled.forbidden_output_regex, *call_patterns):
        check_pattern(pattern)
    shown = variables.names_in(case.title)
    untold = [f"{name}={value}" for name, value in values.items() if name not in shown]
    return replace(filled, name=f"{filled.title} ({', '.join(untold)})") if untold else filled


def json_schema() -> Json:
    """The JSON Schema of a spec, for editors."""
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
