"""`blueclaw model`: the kill switch, and what each model costs."""

from collections.abc import Iterator
from typing import TypedDict

import click
from msgspec.structs import asdict

from blueclaw.cli.opening import open_store
from blueclaw.cli.options import json_option
from blueclaw.config.settings import load_settings
from blueclaw.providers.price_list import list_rates, todays_rates
from blueclaw.record import clock
from blueclaw.store import switches
from blueclaw.store.people import this_user
from blueclaw.views import text
from blueclaw.views.output import note, show, warn


def _any_model(text: str) -> str:
    """Check `provider/id` for any provider, since other agents call some that blueclaw's does not."""
    provider, _, model_id = text.strip().partition("/")
    if not (provider and model_id):
        raise ValueError(f"{text!r} is not provider/id, such as anthropic/claude-opus-4-6")
    return f"{provider.lower()}/{model_id}"


def _parts(name: str) -> tuple[str, str]:
    provider, _, model_id = name.partition("/")
    return provider, model_id


name_argument = click.argument("name", type=_any_model, metavar="PROVIDER/ID")
reason_option = click.option("-r", "--reason", "--why", metavar="TEXT", help="Why; kept with your name and the time.")


@click.group()
def model() -> None:
    """List models and prices, or switch one off.

    \b
    Example:
      blueclaw model list
    """


@model.command()
@name_argument
@reason_option
def disable(name: str, reason: str | None) -> None:
    """Stop blueclaw, and every agent that has the guard, from calling a model.

    blueclaw obeys at its next model call and takes its fallback, or stops if it has none.

    \b
    Example:
      blueclaw model disable anthropic/claude-opus-4-6 --reason "over budget"
    """
    _switch(name, True, reason)
    note(f"Disabled {name}. Other agents obey only with the guard: `blueclaw hooks install --guard`.")
    if not list_rates(*_parts(name), clock.now()):
        warn(f"{name} is not on the price list. Check that it is spelt as the runs spell it.")


@model.command()
@name_argument
@reason_option
def enable(name: str, reason: str | None) -> None:
    """Let a disabled model be called again.

    \b
    Example:
      blueclaw model enable anthropic/claude-opus-4-6
    """
    _switch(name, False, reason)
    note(f"Enabled {name}.")


class ModelShape(TypedDict):
    """A row of `model list`."""

    model: str
    role: str | None
    state: str
    switch: dict[str, str | None] | None  # who, when and why
    prices: dict[str, float | None] | None


def _switch(name: str, disabled: bool, reason: str | None) -> None:
    switches.set_switch(open_store(load_settings()), switches.Switch(name, disabled, this_user(), clock.now(), reason))


@model.command("list")
@json_option
def list_(as_json: bool) -> None:
    """Show each configured or switched model, with its state and prices.

    \b
    Example:
      blueclaw model list --json
    """
    settings = load_settings()
    store, config = open_store(settings), settings.config
    roles = {str(config.model.name): "primary"}
    for role, names in (("fallback", config.model.fallback), ("memory", [config.memory.model])):
        roles |= {name: role for name in names if name and name not in roles}
    switched, book = switches.current(store), store.price_book(str(settings.project))
    models: list[ModelShape] = []
    for name in {**roles, **switched}:
        rates = todays_rates(book, *_parts(name))
        switch = switches.governing(switched, name)
        changed = {"who": switch.who, "when": clock.iso(switch.at), "why": switch.why} if switch else None
        state = "disabled" if switch and switch.disabled else "enabled"
        models.append(
            {
                "model": name,
                "role": roles.get(name),
                "state": state,
                "switch": changed,
                "prices": asdict(rates) if rates else None,
            }
        )
    show(models, as_json, _lines)


def _lines(models: list[ModelShape]) -> Iterator[str]:
    def price(entry: ModelShape, kind: str) -> str:
        prices = entry["prices"]
        return f"{prices['input'] if prices[kind] is None else prices[kind]:g}" if prices else text.UNKNOWN

    rows: list[list[text.Cell]] = [
        [
            entry["model"],
            entry["role"] or "",
            (entry["state"], "red" if entry["state"] == "disabled" else "green"),
            *(price(entry, kind) for kind in ("input", "output", "cache_read", "cache_write")),
        ]
        for entry in models
    ]
    lines = text.table(["Model", "Role", "State", "In", "Out", "Read", "Write"], rows, "fllrrrr")
    yield next(lines)
    for entry, line in zip(models, lines, strict=True):
        yield line
        if switch := entry["switch"]:
            said = text.joined(
                [f"{entry['state']} by {switch['who']}", text.local_time(switch["when"] or ""), switch["why"]]
            )
            yield from text.wrapped(said, "  ", "dim")
    yield text.paint("Prices are US dollars a million tokens; Read and Write are for the cache.", "dim")
