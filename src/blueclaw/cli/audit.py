"""`blueclaw audit`."""

from __future__ import annotations

from functools import partial
from typing import Any

import click
from msgspec.structs import replace

from blueclaw.checks import plugins
from blueclaw.checks.contract import CONTRACT, all_findings, coverage
from blueclaw.checks.terms import Contract
from blueclaw.cli.opening import open_store
from blueclaw.cli.options import filter_options, json_option, optional_run_argument, run_argument
from blueclaw.cli.trace_query import why_no_runs
from blueclaw.config.contract import contract_here
from blueclaw.errors import UsageError
from blueclaw.record import clock
from blueclaw.record.query import ANY_FINDING, Filter
from blueclaw.record.run import Audited, ConversationKey
from blueclaw.store.people import this_user
from blueclaw.store.store import Store
from blueclaw.views import text
from blueclaw.views.audit import (
    FindingShape,
    audit_lines,
    coverage_lines,
    coverage_shapes,
    finding_lines,
    finding_shapes,
)
from blueclaw.views.output import leave, note, show
from blueclaw.views.shapes import findings_of

ALWAYS_ALARMS = ("contradicted", "loop", "empty", "no_question")


class _CommandWithAck(click.Command):
    """A click group cannot also take an optional argument."""

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        if args[:1] == ["ack"]:
            return ack.make_context(f"{info_name} ack", args[1:], parent, **extra)
        return super().make_context(info_name, args, parent, **extra)


@click.command(cls=_CommandWithAck)
@optional_run_argument
@filter_options
@click.option("--all", "everything", is_flag=True, help="Runs of any age, not only the last day's.")
@click.option("--contract", "as_coverage", is_flag=True, help="Print the contract's coverage by source and signal.")
@json_option
def audit(reference: str | None, everything: bool, as_coverage: bool, as_json: bool, **filters: Any) -> None:
    """Hold what agents said against what they did.

    It lists the alarms in the last day's runs, or in those that the filters choose, and uses no model. With the ID of
    a run or a conversation, it lists every finding. It exits with 1 on a contradicted claim, tampering or a broken
    contract, until `blueclaw audit ack` marks that as seen.

    \b
    Examples:
      blueclaw audit
      blueclaw audit last
      blueclaw audit --source claude-code --since 7
      blueclaw audit --contract --all
    """
    where = Filter(**filters)
    if reference and (everything or where != Filter()):
        raise UsageError("Give an ID, or filters, or --all, but not an ID with the others.")
    if by_default := not (reference or everything) and where == Filter():
        where = Filter(since=clock.now() - clock.DAY)
    store, contract = open_store(), _usable_contract()
    audited = _chosen(store, reference, where)
    if as_coverage:
        status = _show_coverage(audited, contract, as_json)
    else:
        whole = bool(reference) or where.finding not in (None, ANY_FINDING, CONTRACT)
        status = _show_findings(store, audited, contract, where.finding, whole, as_json)
    if not audited:
        note("No runs in the last day; --all audits older ones." if by_default else why_no_runs(store, where))
    leave(status)


def _show_findings(
    store: Store, audited: list[Audited], contract: Contract, mark: str | None, whole: bool, as_json: bool
) -> int:
    findings = [finding for one in audited for finding in _findings(store, one, contract, mark)]
    runs = {one.summary.run_id: one.summary for one in audited}
    if mark:
        runs = {finding["run_id"]: runs[finding["run_id"]] for finding in findings}
    show(findings, as_json, lambda found: audit_lines(found, runs, whole) if audited else ())
    return int(any(finding["fails"] for finding in findings))


def _usable_contract() -> Contract:
    contract = contract_here()
    for name in contract.checks:
        plugins.load(name)
    return contract


def _chosen(store: Store, reference: str | None, where: Filter) -> list[Audited]:
    if reference:
        found = store.find(reference)
        if isinstance(found, ConversationKey):
            return store.audits(Filter(conversation=found))
        run = store.run(found)
        return [Audited(run.summary, run.audit, run.acks)]
    # The store marks a run only for its alarms, and cannot know of a breach, which depends on the folder's contract.
    return store.audits(where if where.finding in ALWAYS_ALARMS else replace(where, finding=None))


def _findings(store: Store, one: Audited, contract: Contract, mark: str | None) -> list[FindingShape]:
    found = all_findings(one.summary, one.audit, contract, partial(store.run, one.summary.run_id))
    shapes = finding_shapes(one.summary, found, one.acks)
    if mark == ANY_FINDING:
        return [shape for shape in shapes if shape["is_alarm"]]
    return [shape for shape in shapes if not mark or (shape["mark"] == mark and shape["verdict"] != "cannot_tell")]


def _show_coverage(audited: list[Audited], contract: Contract, as_json: bool) -> int:
    rows = coverage_shapes(coverage(((one.summary.source, one.audit) for one in audited), contract))
    show(rows, as_json, coverage_lines)
    if own := [*(invariant.title for invariant in contract.invariants), *contract.checks]:
        note(f"`blueclaw audit` also checks: {', '.join(own)}.", "dim")
    if absent := contract.named_sources - {one.summary.source.casefold() for one in audited}:
        note(f"The contract names sources that none of these runs has: {', '.join(sorted(absent))}.", "yellow")
    if unused := [name for name in plugins.installed() if name not in contract.checks]:
        note(f"Installed, but not in contract.checks: {', '.join(unused)}.", "dim")
    return int(any(row["verdict"] == "failed" for row in rows))


@click.command()
@run_argument
@click.argument("names", metavar="[FINDING]...", nargs=-1)
@click.option("--note", "remark", metavar="TEXT", help="Why it needs no more attention.")
@json_option
def ack(reference: str, names: tuple[str, ...], remark: str | None, as_json: bool) -> None:
    """Mark a run's findings as seen, so that they no longer fail an audit.

    A FINDING is an id that `audit` prints, or a word of one, such as loop. With none, all are meant.

    \b
    Example:
      blueclaw audit ack last contradicted --note "The test was flaky"
    """
    store, contract = open_store(), _usable_contract()
    run = store.run(reference)
    alarms = [finding for finding in findings_of(run, contract) if finding["is_alarm"]]
    if not alarms:
        raise UsageError(f"Run {run.summary.run_id} has no finding to mark.")
    ids = [finding["id"] for finding in alarms if not names and not finding["acknowledged"]]
    for name in names:
        if not (named := [finding["id"] for finding in alarms if f":{name}:" in f":{finding['id']}:"]):
            known = ", ".join(finding["id"] for finding in alarms)
            raise UsageError(f"Run {run.summary.run_id} has no finding {name!r}. It has: {known}")
        ids += named
    ids = list(dict.fromkeys(ids))
    store.acknowledge(run.summary.run_id, ids, this_user(), remark)
    marked = [finding for finding in findings_of(store.run(run.summary.run_id), contract) if finding["id"] in ids]
    show(marked, as_json, lambda found: [line for finding in found for line in finding_lines(finding)])
    note(f"Marked {text.count(len(ids), 'finding')} as seen." if ids else "All of its findings were seen already.")
