"""Skills in the open SKILL.md format: instructions that the model reads only when it needs them."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from blueclaw.agent.history import SKILL_TOOL
from blueclaw.agent.tools.base import Scope, Tool, ToolError, tool
from blueclaw.config.paths import user_folder
from blueclaw.errors import Warn

SKILL_FILE = "SKILL.md"
PROJECT_FOLDERS = (".blueclaw/skills", ".agents/skills", ".claude/skills")
MAX_FILE_BYTES = 200_000
LONGEST_DESCRIPTION, SHORTEST_DESCRIPTION, LISTED_CHARACTERS = 1024, 80, 10_000
FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.S | re.M)
FIELD = re.compile(r"^([\w-]+):[ \t]*(?:[>|][+-]?)?(.*(?:\n[ \t]+.*)*)", re.M)
VARIABLE = re.compile(r"\$ARGUMENTS(\[\d+\])?|\$\d+|\$\{CLAUDE_SKILL_DIR\}")
NOT_IN_NAMES = re.compile(r"[^\w.:-]+")


class Skill(Struct, frozen=True):
    """One SKILL.md, and the folder that holds it and its other files."""

    name: str
    description: str
    instructions: str
    folder: Path
    for_model: bool = True  # if not, only its slash command uses it

    def text(self, arguments: str = "") -> str:
        """What the model gets when the skill is used."""
        try:
            words = shlex.split(arguments)
        except ValueError:  # such as a sentence with an apostrophe
            words = arguments.split()
        values = {"$ARGUMENTS": arguments, "${CLAUDE_SKILL_DIR}": str(self.folder)}
        for number, word in enumerate(words):
            values[f"${number}"] = values[f"$ARGUMENTS[{number}]"] = word
        instructions = VARIABLE.sub(lambda found: values.get(found[0], found[0]), self.instructions)
        return f"The skill {self.name}. Its relative paths begin at {self.folder}\n\n{instructions}"


class UseSkill(Struct):
    """Read a skill's instructions. Do so first when a task matches one of the listed skills."""

    name: str


def find_skills(projects: Iterable[Path], users_too: bool = False, warn: Warn = lambda _: None) -> list[Skill]:
    """The skills of these project folders, and then the user's. Of two with one name, the first counts."""
    home = Path.home()
    places: dict[Path, Path | None] = {
        project / name: project.resolve() for project in projects for name in PROJECT_FOLDERS
    }
    if users_too:
        claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or home / ".claude")
        places |= dict.fromkeys((user_folder() / "skills", home / ".agents" / "skills", claude / "skills"))
    skills: dict[str, Skill] = {}
    for place, project in places.items():
        for path in sorted(place.glob(f"*/{SKILL_FILE}")):
            try:
                skill = _read(path, project)
            except (OSError, ValueError) as error:
                warn(f"The skill {path} is left out: {getattr(error, 'strerror', None) or error}.")
            else:
                skills.setdefault(skill.name, skill)
    return list(skills.values())


def listing(skills: list[Skill]) -> str:
    """The lines for the system prompt: names and descriptions, which get shorter when there are many."""
    offered = [skill for skill in skills if skill.for_model]
    room = max(SHORTEST_DESCRIPTION, min(LONGEST_DESCRIPTION, LISTED_CHARACTERS // max(1, len(offered))))
    return "\n".join(f"- {skill.name}: {skill.description[:room]}" for skill in offered)


def skill_tool(skills: list[Skill]) -> Tool:
    """The tool with which the model reads a skill."""

    def use(arguments: UseSkill, _: Scope) -> str:
        offered = {skill.name: skill for skill in skills if skill.for_model}
        if arguments.name not in offered:
            raise ToolError(f"There is no skill {arguments.name!r}. The skills are: {', '.join(offered)}.", "not_found")
        return offered[arguments.name].text()

    return tool(SKILL_TOOL, UseSkill, use, read_only=True, kind="notes")


def _read(path: Path, project: Path | None) -> Skill:
    folder = path.parent.resolve()
    # The agent may read a skill's folder, so a cloned link must not be able to choose any other.
    if project and not (project in folder.parents and path.resolve().is_relative_to(folder)):
        raise ValueError("it is a link to something that is not a skill of this project")
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it is not a file of at most {MAX_FILE_BYTES:,} bytes")
    text = path.read_text("utf-8-sig", "replace")
    if "\0" in text:
        raise ValueError("it is not UTF-8 text")
    front = FRONT_MATTER.match(text)
    fields = _fields(front[1]) if front else {}
    instructions = text[front.end() if front else 0 :].strip()
    description = fields.get("description") or instructions.partition("\n\n")[0].lstrip("# ")
    if not description:
        raise ValueError("it is empty")
    name = NOT_IN_NAMES.sub("-", fields.get("name") or path.parent.name).lower()[:64]
    for_model = fields.get("disable-model-invocation", "").lower() != "true"
    return Skill(name, " ".join(description.split()), instructions, folder, for_model)


def _fields(front_matter: str) -> dict[str, str]:
    """The front matter's text fields. Many skills have an unquoted `: ` in one, which is not YAML but is accepted."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        fields = YAML(typ="base").load(front_matter)
    except (YAMLError, RecursionError):
        fields = dict(FIELD.findall(front_matter))
    if not isinstance(fields, dict):
        return {}
    return {name: value.strip() for name, value in fields.items() if isinstance(value, str)}
