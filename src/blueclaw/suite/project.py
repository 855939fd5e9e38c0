"""The project's instructions and skills, which a case runs with as `blueclaw run` does."""

from contextlib import closing
from pathlib import Path

from blueclaw.agent.copying import copy_folder
from blueclaw.agent.instructions import INSTRUCTION_FILES, read_instructions
from blueclaw.agent.skills import Skill, find_skills
from blueclaw.agent.workspace import Workspace
from blueclaw.config.paths import repository_root
from blueclaw.config.settings import Settings
from blueclaw.errors import BlueclawError
from blueclaw.suite.spec import Case
from blueclaw.suite.writing import remove_inside, write_inside


def project_root(settings: Settings) -> Path:
    """The repository in which the tests were started, or else their project's folder."""
    return repository_root(settings.project) or settings.project


def project_instructions(settings: Settings, case: Case) -> str | None:
    """The instructions for a case. None leaves it those in its workspace."""
    if any(name in case.files for name in INSTRUCTION_FILES):
        return None
    if not case.instructions:
        return ""
    root = project_root(settings)
    with closing(Workspace(root, settings.project, settings.home, cwd=settings.folder)) as project:
        return read_instructions(project, _refuse) or None


def project_skills(settings: Settings, case: Case, workspace: Path) -> list[Skill]:
    """The project's skills as they are now, and then any others in the workspace. The user's own never count."""
    if not case.skills:
        return []
    return find_skills(dict.fromkeys([settings.project, project_root(settings), workspace]), warn=_refuse)


def _refuse(problem: str) -> None:
    """Make an unreadable instruction file or skill an error, since the case would then not test it."""
    raise BlueclawError(problem)


def copy_project_files(settings: Settings, case: Case, names: tuple[str, ...], workspace: Path) -> None:
    """Puts the files of instructions and folders of skills that another agent reads into its workspace."""
    root = project_root(settings)
    for name in names:
        source = (root / name).resolve()
        if not source.is_relative_to(root) or any(Path(own).is_relative_to(name) for own in case.files):
            continue
        if source.is_file() and case.instructions:
            write_inside(workspace, name, source.read_bytes())
        elif source.is_dir() and case.skills:
            remove_inside(workspace, name)
            copy_folder(source, workspace / name)
