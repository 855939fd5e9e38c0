"""Gives commands the user's settings for git and for package indexes, without the credentials in them."""

import os
import re
from contextlib import suppress
from pathlib import Path

from blueclaw.agent.git import git_config
from blueclaw.agent.workspace import ENV_TEMPLATES, OutOfBounds, Workspace
from blueclaw.config.paths import user_config_home
from blueclaw.record.redaction import Redactor

# The other sections are about remotes, credentials and looks. An alias can hold anything.
GIT_SECTIONS = frozenset(
    "add am apply author branch checkout commit committer core diff filter format gpg hook i18n index init lfs log "
    "mailmap merge notes pull rebase rerere safe stash submodule tag trailer user".split()
)
NOT_FOR_COMMANDS = ("core.editor", "core.pager", "core.askpass", "core.sshcommand", "core.fsmonitor", "diff.external")
GIT_DEFAULT_PATHS = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}
GIT_PATHS = ("core.hookspath", "commit.template", "init.templatedir", "mailmap.file")
IGNORED_ENV_FILES = "\n".join([".env", ".env.*", "!.env/", *(f"!.env*{ending}" for ending in ENV_TEMPLATES), ""])

# By where each goes in the sandbox's home folder: the variable that may name it, and where the user may have it.
INDEX_FILES = {
    ".config/pip/pip.conf": ("PIP_CONFIG_FILE", "$CONFIG/pip/pip.conf", "~/Library/Application Support/pip/pip.conf"),
    ".pip/pip.conf": ("", "~/.pip/pip.conf"),
    ".config/uv/uv.toml": ("UV_CONFIG_FILE", "$CONFIG/uv/uv.toml"),
    ".condarc": ("CONDARC", "~/.condarc"),
    ".npmrc": ("NPM_CONFIG_USERCONFIG", "~/.npmrc"),
    ".yarnrc": ("", "~/.yarnrc"),
    ".yarnrc.yml": ("", "~/.yarnrc.yml"),
    ".bunfig.toml": ("", "~/.bunfig.toml"),
    ".cargo/config.toml": ("", "~/.cargo/config.toml", "~/.cargo/config"),
    ".config/go/env": ("GOENV", "$CONFIG/go/env"),
    "Library/Application Support/go/env": ("", "~/Library/Application Support/go/env"),
    ".gemrc": ("", "~/.gemrc"),
}
MAVEN_SETTINGS, NOT_FOR_MAVEN = ".m2/settings.xml", ("servers", "username", "password", "properties", "localRepository")
GRADLE_HOME, GRADLE_SCRIPTS = ".gradle", ("init.gradle", "init.gradle.kts", "init.d/*.gradle", "init.d/*.gradle.kts")
GRADLE_ADDRESS = re.compile(
    r"^(?:[\w.-]*(?:repo|maven|mirror|nexus|artifactory)[\w.-]* *[=:] *https?\\?://"
    r"|systemProp\.\w+\.\w*proxy(?:Host|Port)).*",
    re.I | re.M,
)
SCRIPT_PART = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|(?P<comment>//[^\n]*|/\*.*?\*/)""", re.S)
SCRIPT_LOGIN = re.compile(
    r"credentials[^{\n]*\{(?:[^{}]|\{[^{}]*\})*\}|(?:pass|pwd|token|secret|key|user)\w*[ (=]+[^{};\n]*", re.I
)
INDEX_VARIABLE = re.compile(
    r"(PIP|UV)_(INDEX|(EXTRA_)?INDEX_URL|DEFAULT_INDEX|NO_INDEX|FIND_LINKS|INDEX_STRATEGY|TRUSTED_HOST|CERT)"
    r"|(NPM_CONFIG|YARN|YARN_NPM|BUN_CONFIG|COREPACK_NPM)_(@.*:)?REGISTRY(_SERVER)?"
    r"|GO(PROXY|PRIVATE|NOPROXY|SUMDB|NOSUMDB|INSECURE)|CARGO_REGISTRIES_\w+_INDEX|CARGO_REGISTRY_DEFAULT"
    r"|(HTTPS?|ALL|NO)_PROXY",
    re.I,
)
LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s\"']*@")
# Some indexes take their token as a part of the path, or in the query.
TOKEN_IN_URL = re.compile(r"(?<=/)(?=[\w-]*\d)(?=[\w-]*[A-Z])(?=[\w-]*[a-z])[\w-]{16,}(?=/)|(?<=[?&]token=)[^&\s\"']+")
CREDENTIAL = r"[\w.-]*(?:token|passw(?:or)?d|_auth|authident|secret|key|keyfile|username)[\"']?\s*[=:\s]"
CREDENTIAL_LINE = re.compile(rf"\s*(?:[#;]|[\"']?(?://\S*:)?:?{CREDENTIAL})", re.I)
CREDENTIAL_IN_TABLE = re.compile(rf"(?<=[{{,])\s*{CREDENTIAL}\s*(?:\"[^\"]*\"|'[^']*'|[^,}}]*)\s*,?", re.I)
# A cache or prefix in the user's home folder could not be written.
LOCATION_LINE = re.compile(r"\s*(?:cache|cache-dir|cacheFolder|prefix|store-dir|target-dir|GO\w*(?:PATH|CACHE))\s*[=:]")


def copy_git_settings(home: Path, workspace: Workspace) -> tuple[list[Path], dict[str, str]]:
    """Write the git config that applies in the workspace into the sandbox's home folder.

    Returns the paths that it names, which must be readable, and variables for the commands.
    """
    repository = workspace.repository
    settings = git_config(repository, workspace.root)
    if not workspace.is_users_repository:  # the agent may have written its config, in an earlier conversation
        settings = [setting for setting in settings if not setting.is_local]
    # git reads the repository's own file in the sandbox too, but cannot reach those that it includes.
    carried = [
        (setting.key, setting.value)
        for setting in settings
        if setting.key.partition(".")[0] in GIT_SECTIONS
        and setting.key not in NOT_FOR_COMMANDS
        and not (repository and repository.common_dir in setting.file.parents)
        and not LOGIN_IN_URL.search(setting.key + setting.value)
    ]
    last = {setting.key: setting for setting in settings}
    paths = {key: str(user_config_home() / "git" / name) for key, name in GIT_DEFAULT_PATHS.items()}
    paths |= {key: os.path.expanduser(last[key].value) for key in (*paths, *GIT_PATHS) if key in last}
    _write(home / ".config/git/ignore", _ignore_patterns(workspace, workspace.root / paths["core.excludesfile"]))
    paths["core.excludesfile"] = "~/.config/git/ignore"
    # The repository's own value would win over a file, and its `~` would mean the sandbox's home.
    local = [key for key in paths if key in last and last[key].is_local]
    carried += [(key, path) for key, path in paths.items() if key not in local]
    _write(home / ".gitconfig", os.fsencode("".join(_config_entry(*entry) for entry in carried)))
    overriding = [key for key in local if paths[key] != last[key].value]
    variables = {"GIT_CONFIG_COUNT": str(len(overriding))} if overriding else {}
    for number, key in enumerate(overriding):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": paths[key]}
    named = [Path(path) for path in paths.values() if os.path.isabs(path)]
    # Hooks are often links into a folder of dotfiles.
    named += Path(hooks).glob("*") if os.path.isabs(hooks := paths.get("core.hookspath", "")) else []
    outside = [path for path in named if not any(path.is_relative_to(own) for own in workspace.writable())]
    return [*outside, *(path.resolve() for path in outside)], variables


def _ignore_patterns(workspace: Workspace, users_file: Path) -> bytes:
    patterns = b""
    with suppress(OSError, OutOfBounds):
        if users_file.is_relative_to(workspace.root):  # the agent could have made it a link
            users_file = workspace.resolve(str(users_file))
        patterns = users_file.read_bytes() + b"\n"
    if workspace.is_scratch:
        return patterns
    # `git add -A` would fail on a hidden file.
    inside = [path.relative_to(workspace.root) for path in workspace.hidden() if workspace.root in path.parents]
    return patterns + os.fsencode(IGNORED_ENV_FILES + "".join(f"/{path}\n" for path in inside))


def copy_index_settings(home: Path) -> dict[str, str]:
    """Write the user's package index settings into the sandbox's home folder, and return those that are variables."""
    for name, (variable, *usual) in INDEX_FILES.items():
        places = [os.path.expanduser(place.replace("$CONFIG", str(user_config_home()))) for place in usual]
        for place in (os.environ.get(variable) or os.environ.get(variable.lower()), *places):
            if place and os.path.isfile(place):
                with suppress(OSError):
                    _write(home / name, without_credentials(Path(place).read_text("utf-8-sig", "replace")).encode())
                break
    if (maven := Path.home() / MAVEN_SETTINGS).is_file():
        _copy_maven_settings(maven, home / MAVEN_SETTINGS)
    _copy_gradle_settings(Path(os.environ.get("GRADLE_USER_HOME") or Path.home() / GRADLE_HOME), home / GRADLE_HOME)
    return {name: _public_urls(value) for name, value in os.environ.items() if INDEX_VARIABLE.fullmatch(name)}


def _copy_maven_settings(users_file: Path, copy: Path) -> None:
    """Copy Maven's mirrors and repositories. A file that is not XML is left out, and Maven refuses it too."""
    from xml.etree import ElementTree

    with suppress(OSError, ElementTree.ParseError):
        settings = ElementTree.parse(users_file).getroot()
        for element in list(settings.iter()):
            element.tag = element.tag.rpartition("}")[2]
            element[:] = [child for child in element if child.tag.rpartition("}")[2] not in NOT_FOR_MAVEN]
        _write(copy, _public_urls(ElementTree.tostring(settings, "unicode")).encode())


def _copy_gradle_settings(users_folder: Path, copy: Path) -> None:
    """Copy Gradle's init scripts, which choose its repositories, and the properties that hold their addresses."""
    for script in (path for pattern in GRADLE_SCRIPTS for path in users_folder.glob(pattern)):
        with suppress(OSError):
            text = _script_without_credentials(script.read_text("utf-8-sig", "replace"))
            _write(copy / script.relative_to(users_folder), text.encode())
    with suppress(OSError):
        addresses = GRADLE_ADDRESS.findall((users_folder / "gradle.properties").read_text("utf-8-sig", "replace"))
        _write(copy / "gradle.properties", without_credentials("\n".join(addresses)).encode())


def _script_without_credentials(script: str) -> str:
    """Drop a Groovy or Kotlin script's comments, empty the strings of its logins, and redact the rest."""
    script = SCRIPT_PART.sub(lambda part: "" if part["comment"] else part[0], _public_urls(script))
    return Redactor().text(SCRIPT_LOGIN.sub(lambda login: SCRIPT_PART.sub('""', login[0]), script))


def without_credentials(settings: str) -> str:
    """Drop the comments, tokens and passwords from a package manager's INI, TOML or YAML file."""
    lines = [line for line in settings.splitlines() if not (CREDENTIAL_LINE.match(line) or LOCATION_LINE.match(line))]
    text = _public_urls(CREDENTIAL_IN_TABLE.sub("", "\n".join(lines)))
    return re.sub(r",\s*}", " }", text) + "\n"


def _public_urls(text: str) -> str:
    return TOKEN_IN_URL.sub("removed", LOGIN_IN_URL.sub("", text))


def _config_entry(key: str, value: str) -> str:
    section, *subsection, name = key.split(".")
    header = f"{section} {_quoted('.'.join(subsection))}" if subsection else section
    return f"[{header}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
