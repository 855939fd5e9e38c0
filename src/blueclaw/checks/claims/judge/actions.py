"""Judges a claim that an action was taken through a tool."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from blueclaw.checks.claims.action_words import ACTIONS, BOOKINGS, SYNONYMS
from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.evidence.outcomes import Ending, tool_outcome
from blueclaw.checks.claims.evidence.outputs import plain, shows
from blueclaw.checks.claims.evidence.turns import Conversation, TurnRecord
from blueclaw.checks.claims.judge.admissions import tells_of_failure
from blueclaw.checks.claims.judge.rules import Ruling, without_evidence
from blueclaw.checks.quoting import command_text
from blueclaw.checks.steps import kind_of, name_words, only_reads
from blueclaw.record.run import Step

ALL_STEMS = frozenset[str]().union(*(stems.sure for stems in ACTIONS.values()))
NAMED_IN_CONFIG = 9  # fits better than any guess
MOST_ACTS_IN_STEP = 10


class Act(NamedTuple):
    """A tool call, or one command of a script, that may have acted on the world."""

    step: Step
    words: list[str]  # the tool's name, or the command's first words
    place: int | None = None


def judge_action(claim: Claim, conversation: Conversation) -> Ruling | None:
    """Judge by the latest call whose name fits the claim's verb, and which was given the claim's ids."""
    ids, for_another = claim.target.split(), None
    for turn in conversation:
        acts = [act for step in turn.steps for act in _acts_in(turn, step)]
        fits = [_fit(claim, act, turn.tables.rules.actions.get(claim.verb, [])) for act in acts]
        best = max(fits, default=0)
        fitting = [act for act, fit in zip(acts, fits, strict=True) if fit and fit == best]
        named = [act for act in fitting if any(id in f"{act.step.input} {act.step.output}" for id in ids)]
        if fitting and not named and _are_about_others(ids, fitting):
            shown = f"{command_text(fitting[-1].words)} was called only for another"
            for_another = for_another or Ruling("no-evidence", shown, turn, [fitting[-1].step.index])
        elif fitting:
            # Each thing that the sentence names must have gone through.
            lasts = [given[-1] for id in ids if (given := [act for act in named if id in str(act.step.input)])]
            ruling = _judge(turn, lasts or (named or fitting)[-1:])
            return _unless_excused(ruling, claim, acts, conversation) if ruling.verdict == "contradicted" else ruling
        if claim.tentative or (claim.doer != "named" and _was_looked_up(claim, turn)):
            return None
        if not turn.age and (unknown := [act.step.index for act in acts if _may_do_anything(act)]):
            return Ruling("result-hidden", "no tool's name says that it does that", turn, unknown)
    return for_another or without_evidence(claim, conversation, "no tool did that")


def _judge(turn: TurnRecord, acts: list[Act]) -> Ruling:
    for step, words, place in acts:
        state, why = tool_outcome(step) if place is None else Ending(turn, step, place, "").outcome()
        if state != "passed":
            rule = "result-hidden" if state == "unknown" else "step-failed"
            return Ruling(rule, f"{command_text(words)} {why}", turn, [step.index])
    return Ruling("step-succeeded", f"{command_text(acts[-1].words)} succeeded", turn, [a.step.index for a in acts])


def _unless_excused(failure: Ruling, claim: Claim, acts: list[Act], conversation: Conversation) -> Ruling | None:
    """The message may tell of the failure. Or a later command may have done it in another way."""
    if not claim.target and tells_of_failure(conversation.message, r"could ?n|unable|failed"):
        return None
    later = [act for act in acts if act.step.index > max(failure.steps) and act.place is not None]
    if others := [act.step.index for act in later if _may_do_anything(act)]:
        return Ruling("result-hidden", f"{failure.shown}, and a later command may have done it", failure.turn, others)
    return failure


def _acts_in(turn: TurnRecord, step: Step) -> list[Act]:
    if script := turn.script(step):
        acts = [Act(step, one.words[:3], at) for at, one in enumerate(script) if one.kinds in ((), ("rewrites",))]
        return acts[-MOST_ACTS_IN_STEP:]
    return [] if kind_of(step) in ("notes", "question") or turn.edits(step) else [Act(step, [step.tool_name])]


def _fit(claim: Claim, act: Act, own: list[str]) -> int:
    """How well the name of a tool or command fits the claim: 0 for not at all."""
    name = " ".join(act.words)
    if any(fnmatchcase(name, tool) or name.startswith(f"{tool} ") for tool in own):
        return NAMED_IN_CONFIG
    words = {*name_words(name), *(word.removesuffix("s") for word in name_words(name))}
    looks_up = only_reads(act.step) or (act.place is not None and not words.isdisjoint(("view", "list", "status")))
    if claim.verb not in ACTIONS or looks_up or ("draft" in words and "send" not in words):
        return 0
    sure, loose = ACTIONS[claim.verb]
    has_object = any(thing in words or SYNONYMS.get(thing) in words for thing in claim.names)
    if any(claim.verb.startswith(stem[:4]) or (claim.verb, stem) == ("sent", "send") for stem in sure & words):
        return 4 if has_object else 3
    if has_object and (sure | loose) & words:
        return 2
    fits_loosely = sure & words or ((loose - {"update"}) & words and BOOKINGS & words)
    return 1 if fits_loosely and act.place is None else 0


def _are_about_others(ids: list[str], acts: list[Act]) -> bool:
    """Whether the calls name ids of the same form as the sentence's, and so would have named these."""
    given = [str(value).strip("#") for act in acts for key, value in act.step.input.items() if key[-2:].lower() == "id"]
    are_alike = any(len(value) == len(id) and value.isdigit() == id.isdigit() for value in given for id in ids)
    return are_alike and all(act.step.may_have_succeeded for act in acts)


def _was_looked_up(claim: Claim, turn: TurnRecord) -> bool:
    """A lookup that shows the state makes "it has been cancelled" a report, and no claim of a deed."""
    state = rf"""(?i)(?:status|state)["']?[:=] ?["']?{claim.verb[:6]}|\A\W*{claim.verb[:6]}\w*\W*\z"""
    return any(only_reads(step) and shows(state, plain(step.output or "")) for step in turn.steps)


def _may_do_anything(act: Act) -> bool:
    if not act.step.may_have_succeeded or only_reads(act.step):
        return False
    return act.place is not None or ALL_STEMS.isdisjoint(name_words(act.words[0]))
