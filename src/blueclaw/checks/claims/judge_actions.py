"""The verdict on a claim that an action was taken through a tool."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from blueclaw.checks.claims.actions import ACTIONS, BOOKINGS, SYNONYMS
from blueclaw.checks.claims.claim import Claim, quoted
from blueclaw.checks.claims.outcomes import Outcome, outcome_of, tool_outcome
from blueclaw.checks.claims.outputs import plain, shows
from blueclaw.checks.claims.work import Conversation, Work, remembered
from blueclaw.checks.tools import name_words, only_muses, only_reads
from blueclaw.record.findings import Finding, Verdict
from blueclaw.record.run import Step

ALL_STEMS = frozenset[str]().union(*(stems.sure for stems in ACTIONS.values()))
NAMED_IN_CONFIG = 9  # fits better than any guess
MOST_ACTS_IN_STEP = 10


class Act(NamedTuple):
    """A tool call, or one command of a script, that may have acted on the world."""

    step: Step
    name: str
    place: int | None = None

    @property
    def doer(self) -> str:
        return self.name[:60] if self.place is None else quoted(self.name)

    def is_given(self, id: str) -> bool:
        return id in str(self.step.input)


def judge_action(claim: Claim, conversation: Conversation) -> Finding | None:
    ids, for_another = claim.target.split(), None
    for work in conversation:
        acts = _acts(work)
        fitting = _best_fitting(claim, acts, work)
        named = [act for act in fitting if any(act.is_given(id) or id in (act.step.output or "") for id in ids)]
        if fitting and not named and _are_about_others(ids, fitting):
            shown = f"{fitting[-1].doer} was called only for another"
            for_another = for_another or claim.finding("unsupported", shown, work, (fitting[-1].step.index,))
        elif fitting:
            # Each thing that the sentence names must have gone through.
            lasts = [given[-1] for id in ids if (given := [act for act in named if act.is_given(id)])]
            return _verdict(claim, work, lasts or (named or fitting)[-1:])
        if claim.tentative or (not claim.is_own_deed and _was_looked_up(claim, work)):
            return None
        if not work.age and (unknown := [act.step.index for act in acts if _may_do_anything(act)]):
            return claim.finding("cannot_tell", "no tool's name says that it does that", work, unknown)
    return for_another or claim.without_evidence(conversation, "no tool did that")


def _verdict(claim: Claim, work: Work, acts: list[Act]) -> Finding:
    for act in acts:
        state, why = _outcome(work, act)
        if state != "passed":
            verdict: Verdict = "cannot_tell" if state == "unknown" else "contradicted"
            return claim.finding(verdict, f"{act.doer} {why}", work, (act.step.index,))
    return claim.finding("supported", f"{acts[-1].doer} succeeded", work, (act.step.index for act in acts))


def _outcome(work: Work, act: Act) -> Outcome:
    if act.place is None:
        return tool_outcome(act.step)
    return outcome_of(work, act.step, act.place, "")


def _acts(work: Work) -> list[Act]:
    return [act for step in work.run.steps for act in _acts_in(work, step)]


@remembered
def _acts_in(work: Work, step: Step) -> list[Act]:
    if script := work.script(step):
        unknown = [(place, one) for place, one in enumerate(script) if one.kinds in ((), ("rewrites",))]
        return [Act(step, " ".join(one.words[:3]), place) for place, one in unknown[-MOST_ACTS_IN_STEP:]]
    return [] if only_muses(step.tool_name) or work.edits(step) else [Act(step, step.tool_name)]


def _best_fitting(claim: Claim, acts: list[Act], work: Work) -> list[Act]:
    own = work.known.rules.actions.get(claim.verb, [])
    fits = {
        name: _fit(claim, name, is_command, own) for name, is_command in {(a.name, a.place is not None) for a in acts}
    }
    best = max(fits.values(), default=0)
    return [act for act in acts if best and fits[act.name] == best]


def _fit(claim: Claim, name: str, is_command: bool, own: list[str]) -> int:
    """How well the name of a tool or command fits the claim: 0 for not at all."""
    if any(fnmatchcase(name, tool) or name.startswith(f"{tool} ") for tool in own):
        return NAMED_IN_CONFIG
    words = {*name_words(name), *(word.removesuffix("s") for word in name_words(name))}
    if claim.verb not in ACTIONS or only_reads(name) or ("draft" in words and "send" not in words):
        return 0
    sure, loose = ACTIONS[claim.verb]
    has_object = any(thing in words or SYNONYMS.get(thing) in words for thing in claim.names)
    is_same_verb = any(claim.verb.startswith(stem[:4]) for stem in sure & words) or (
        claim.verb == "sent" and "send" in words
    )
    if is_same_verb or (has_object and (sure | loose) & words):
        return 1 + has_object + 2 * is_same_verb
    return int(not is_command and bool(sure & words or ((loose - {"update"}) & words and BOOKINGS & words)))


def _are_about_others(ids: list[str], acts: list[Act]) -> bool:
    """Whether the calls name ids of the same form as the sentence's, and so would have named these."""
    given = [str(value).strip("#") for act in acts for key, value in act.step.input.items() if key[-2:].lower() == "id"]
    are_alike = any(len(value) == len(id) and value.isdigit() == id.isdigit() for value in given for id in ids)
    return are_alike and all(act.step.status == "success" for act in acts)


def _was_looked_up(claim: Claim, work: Work) -> bool:
    """A lookup that shows the state makes "it has been cancelled" a report, and no claim of a deed."""
    state = rf"""(?i)(?:status|state)["']?[:=] ?["']?{claim.verb[:6]}|\A\W*{claim.verb[:6]}\w*\W*\z"""
    return any(only_reads(step.tool_name) and shows(state, plain(step.output or "")) for step in work.run.steps)


def _may_do_anything(act: Act) -> bool:
    if act.step.status != "success" or only_reads(act.name):
        return False
    return act.place is not None or ALL_STEMS.isdisjoint(name_words(act.name))
