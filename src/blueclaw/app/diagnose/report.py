"""Runs every check of `blueclaw doctor`."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from blueclaw.app.diagnose.agent import check_mcp_servers, check_models
from blueclaw.app.diagnose.diagnosis import Diagnosis
from blueclaw.app.diagnose.glance import check_hooks, check_signals
from blueclaw.app.diagnose.sandbox import check_sandbox
from blueclaw.app.diagnose.store import check_error_log, check_store
from blueclaw.config.paths import CONFIG_FILE
from blueclaw.config.schema import Config
from blueclaw.config.settings import Settings, load_settings
from blueclaw.error_log import log_internal_error
from blueclaw.errors import BlueclawError, UsageError
from blueclaw.home import data_home

DoctorCheck = Callable[[Settings], Iterable[Diagnosis]]


def diagnose(read_events: bool = True) -> Iterator[Diagnosis]:
    """Check the config first. If it is not valid, the other checks use the defaults.

    `read_events` looks for damage in every event, which a rebuild has done already.
    """
    try:
        settings = load_settings()
    except UsageError as error:
        settings = Settings(Path.cwd().resolve(), data_home(), Config())
        yield Diagnosis("config", False, str(error), "Correct that line. The other checks use the defaults.")
    else:
        yield from _check_config(settings)
    checks: list[tuple[str, DoctorCheck]] = [
        ("model", check_models),
        ("sandbox", check_sandbox),
        ("mcp", check_mcp_servers),
        ("store", partial(check_store, read_events=read_events)),
        ("hooks", check_hooks),
        ("glance", check_signals),
        ("errors", check_error_log),
    ]
    for name, check in checks:
        try:
            yield from check(settings)
        except (BlueclawError, OSError) as error:
            yield Diagnosis(name, False, str(error), "Correct that, and run `blueclaw doctor` again.")
        except Exception as error:  # one broken check must not hide the others
            log_internal_error(f"checking the {name}", error)
            yield Diagnosis(name, False, f"The check itself broke: {error!r:.200}", "Report it, with the error log.")


def _check_config(settings: Settings) -> Iterator[Diagnosis]:
    for file in settings.config_files:
        yield Diagnosis("config", True, f"{CONFIG_FILE if file.parent == Path.cwd().resolve() else file} is valid")
    if not settings.config_files:
        yield Diagnosis("config", True, f"no {CONFIG_FILE} here, so defaults apply")
    if settings.env_problem:
        yield Diagnosis("keys", False, settings.env_problem, "Until then, none of its keys is used.")
    for setting in settings.pending:
        detail = f"{setting.file}: {setting.name} = {setting.shown} ({setting.effect})"
        yield Diagnosis("trust", False, detail, "If you want it, run `blueclaw trust`.")
