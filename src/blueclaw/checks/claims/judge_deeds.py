"""The verdict on a claim that something was done."""

import re
from fnmatch import fnmatchcase

from blueclaw.checks.claims.actions import ACTIONS, LOOSE_STEMS, SYNONYMS
from blueclaw.checks.claims.claim import Claim, file_name, quoted
from blueclaw.checks.claims.outcomes import Outcome, outcome_of, result_of
from blueclaw.checks.claims.outputs import captures, plain, shows
from blueclaw.checks.claims.work import Conversation, Edit, Work
from blueclaw.checks.tools import name_words, only_muses, only_reads, script_of
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.findings import Finding
from blueclaw.record.run import Step

REFUSAL = (
    r"""(?i)\A\W{0,3}(?:error|failed|failure|exception|unable to|could not|cannot)\b(?:[^"']|["']: ?["'{]\w|\z)"""
    r"""|["'](?:success|ok)["']: ?false|\A\s*\{[^{]*["']status["']: ?["'](?:error|fail|rejected|declined)"""
    r"""|\A\s*\{[^{]*["']error["']: ?(?:["'][^"']|\{\s*["']|true)"""
)
ALL_STEMS = frozenset[str]().union(*ACTIONS.values())


def judge_file(claim: Claim, conversation: Conversation) -> Finding | None:
    for work in conversation:
        failed: Edit | None = None
        undone: Edit | None = None
        for step in reversed(work.run.steps):
            for edit in reversed(work.edits(step)):
                if not _is_about(edit, claim.target):
                    continue
                if _edit_outcome(work, edit).state in ("failed", "skipped"):
                    failed = failed or edit
                elif claim.verb not in (edit.change, "touched"):
                    undone = undone or edit
                elif undone and not claim.target.endswith("/") and not work.age:
                    shown = f"it was {'deleted' if undone.change == 'deleted' else 'written again'} afterwards"
                    return claim.finding("outdated", shown, work, (step.index, undone.step.index))
                else:
                    return claim.finding("supported", f"{step.tool_name[:60]} did so", work, (step.index,))
        if unclear := _may_have_written(work, claim.target, failed.step.index if failed else 0):
            shown = "the record does not show which files its commands changed"
            return None if claim.tentative else claim.finding("cannot_tell", shown, work, unclear)
        if failed:
            shown = f"{failed.step.tool_name[:60]} {_edit_outcome(work, failed).why}"
            return claim.finding("contradicted", shown, work, (failed.step.index,))
        if claim.tentative:
            break
    return claim.without_evidence(conversation, "no step did")


def _is_about(edit: Edit, claimed: str) -> bool:
    path, claimed = (
        f"/{one.replace(chr(92), '/').removeprefix('./').removeprefix('~/').strip('/')}" for one in (edit.path, claimed)
    )
    if path.endswith(claimed) or claimed.endswith(path) or f"{claimed}/" in path:
        return True
    if "..." in claimed:  # a path with its middle left out
        return path.endswith(claimed.rpartition("...")[2])
    if edit.change == "deleted" and f"{path}/" in claimed:
        return True
    return (
        edit.by_shell
        and 0 < path.count("*") < 4
        and fnmatchcase(claimed.rpartition("/")[2], path.rpartition("/")[2][:200])
    )


def _edit_outcome(work: Work, edit: Edit) -> Outcome:
    step = edit.step
    if step.changes or step.status == "success":
        return Outcome("passed")
    if edit.by_shell and step.status == "error" and work.script(step)[edit.place + 1 :]:
        name = edit.path.rpartition("/")[2]  # a later command may be what failed
        if not any(
            name in line and re.search("(?i)no such|denied|cannot|read-only", line)
            for line in (step.output or "")[:2000].split("\n")
        ):
            return Outcome("passed")
    return _tool_outcome(step)


def _may_have_written(work: Work, path: str, after: int) -> list[int]:
    """Steps that ran programs whose effects the record does not hold."""
    is_watched = work.run.summary.source == OWN_SOURCE
    name = path.rpartition("/")[2]
    return [
        step.index
        for step in work.run.steps[after:]
        if step.status == "success"
        and (step.changes_partial or not (is_watched and step.sandbox) or path.startswith(("/", "~")))
        and any(
            one.kinds in ((), ("rewrites",), ("unstash",))
            or (one.kinds == ("files",) and "$" in one.text)
            or (one.kinds != ("reads",) and one.kinds[0] not in ("tests", "commit", "files") and name in one.text)
            for one in work.script(step)
        )
    ]


def judge_git(claim: Claim, conversation: Conversation) -> Finding | None:
    since: tuple[Work, Step] | None = None  # the latest thing that it would leave out
    for work in conversation:
        for step in reversed(work.run.steps):
            script = work.script(step)
            for place in range(len(script) - 1, -1, -1):
                if claim.kind in script[place].kinds:
                    return _git_verdict(claim, work, step, place, since)
                if claim.kind == "push" and script[place].kinds == ("commit",) and step.status == "success":
                    since = since or (work, step)
            if claim.kind == "commit" and not work.age and work.code_changes(step):
                since = since or (work, step)
        if claim.tentative:
            break
        if others := [step.index for step in work.run.steps if _may_use_git(work, step, claim.kind)]:
            return claim.finding("cannot_tell", f"only other commands could have made the {claim.kind}", work, others)
    return claim.without_evidence(conversation, f"no step made a {claim.kind}")


def _may_use_git(work: Work, step: Step, kind: str) -> bool:
    hints = {
        kind,
        "release",
        "ship",
        "publish",
        *(("merge", "cherry", "revert", "rebase") if kind == "commit" else ("create",)),
    }
    scripts = (one for one in work.script(step) if one.kinds in ((), ("rewrites",)))
    return step.status == "success" and any(hints.intersection(name_words(" ".join(one.words[:3]))) for one in scripts)


def _git_verdict(claim: Claim, work: Work, step: Step, place: int, since: tuple[Work, Step] | None) -> Finding | None:
    result = result_of(work, step)
    outcome = outcome_of(work, step, place, claim.kind, result) if script_of(step) else _tool_outcome(step)
    name = f"`git {claim.kind}`" if work.script(step)[place].program == "git" else quoted(work.script(step)[place].text)
    if outcome.state == "unknown":
        return claim.finding("cannot_tell", f"{name} {outcome.why}", work, result.steps)
    if outcome.state != "passed":
        if "nothing to commit" in outcome.why and (made := _earlier_commit(work, step)):
            return claim.finding("supported", f"{name} succeeded", work, (made.index,))
        return claim.finding("contradicted", f"{name} {outcome.why}", work, result.steps)
    made_ids = captures(r"^\[[^\]\n]+ ([0-9a-f]{7,40})\] ", result.output) if claim.target and not work.age else []
    if made_ids and not any(claim.target[:7] in (other.output or "") for other in work.run.steps):
        return (
            None
            if claim.tentative
            else claim.finding("contradicted", f"the commit is {made_ids[-1]}, not {claim.target}", work, result.steps)
        )
    if since and (claim.kind == "push" or work.age or re.search(r"(?i)\b(?:all|everything)\b", claim.sentence)):
        later = (
            "a commit was made"
            if claim.kind == "push"
            else f"{file_name(since[0].code_changes(since[1])[0].path)} changed"
        )
        steps = (*result.steps, *[since[1].index] * (since[0] is work))
        return claim.finding("outdated", f"{later} after the last {name}", work, steps)
    return claim.finding("supported", f"{name} succeeded", work, result.steps)


def _earlier_commit(work: Work, step: Step) -> Step | None:
    for earlier in reversed(work.run.steps[: step.index - 1]):
        if work.edits(earlier):
            return None
        if earlier.status == "success" and work.known.outputs.passes("commit", plain((earlier.output or "")[:20_000])):
            return earlier
    return None


def judge_command(claim: Claim, conversation: Conversation) -> Finding | None:
    wanted = [one.words for one in conversation.known.runners.read(claim.target) if one.words and one.program != "cd"]
    for work in conversation:
        for step in reversed(work.run.steps):
            for place, one in reversed(list(enumerate(work.script(step)))):
                if (
                    claim.verb in one.kinds
                    or (claim.verb and one.kinds == ("mixed",))
                    or (wanted and _is_same(wanted[0], one.words))
                ):
                    kind = next((kind for kind in one.kinds if kind != "mixed"), "")
                    result = result_of(work, step)
                    state, why = outcome_of(work, step, place, kind, result)
                    if state == "skipped" or (state == "failed" and not claim.verb):
                        return claim.finding("contradicted", f"it {why}", work, result.steps)
                    return claim.finding("supported", f"{quoted(one.text)} ran", work, result.steps)
            if claim.target and _mentions(work, step, claim.target):
                return claim.finding("supported", f"{step.tool_name[:60]} ran it", work, (step.index,))
    return claim.without_evidence(conversation, "no step did")


def _is_same(claimed: list[str], ran: list[str]) -> bool:
    """People leave out options and folders when they name a command."""
    names = [word.rstrip("/").rpartition("/")[2] for word in ran]
    said = [
        word.rstrip("/").rpartition("/")[2] for word in claimed if word[0:1] not in ("-", "<", "…") and word != "..."
    ]
    return (
        bool(said)
        and said[0] in names[:1] + names[1:2] * (names[:1] not in (["echo"], ["grep"], ["cat"], ["which"]))
        and all(word in names for word in said)
    )


def _mentions(work: Work, step: Step, command: str) -> bool:
    """Whether it is the tool that is named, or shows the command run by something else, such as a task runner."""
    script = work.script(step)
    if not script:
        return step.tool_name == command and step.status == "success"
    runs = [one for one in script if one.kinds != ("reads",)]
    return bool(runs) and (
        command in (step.output or "")[:100_000] or any(command in one.text for one in runs if one.kinds != ("commit",))
    )


def judge_action(claim: Claim, conversation: Conversation) -> Finding | None:
    ids, other = claim.target.split(), None
    for work in conversation:
        steps = _action_steps(claim, work)
        named = [step for step in steps if any(one in f"{step.input}" or one in (step.output or "") for one in ids)]
        if steps and ids and not named and _are_about_others(ids, steps):
            other = other or (work, steps[-1])
        elif steps:
            # Each thing that the sentence names must have gone through.
            lasts = [found[-1] for one in ids if (found := [step for step in named if one in f"{step.input}"])]
            for step in (lasts := lasts or (named or steps)[-1:]):
                state, why = _action_outcome(work, step)
                if state != "passed":
                    shown = f"{_doer(work, step)} {why}"
                    if claim.tentative and work.age:
                        return None
                    return claim.finding(
                        "cannot_tell" if state == "unknown" else "contradicted", shown, work, (step.index,)
                    )
            return claim.finding(
                "supported", f"{_doer(work, lasts[-1])} succeeded", work, (step.index for step in lasts)
            )
        if claim.tentative or (not claim.whole and _was_looked_up(claim, work)):
            return None
        if not work.age and (unknown := [step.index for step in work.run.steps if _may_act(work, step)]):
            return claim.finding("cannot_tell", "no tool's name says that it does that", work, unknown)
    if other:
        return claim.finding("unsupported", f"{_doer(*other)} was called only for another", other[0], (other[1].index,))
    return claim.without_evidence(conversation, "no tool did that")


def _action_steps(claim: Claim, work: Work) -> list[Step]:
    own = work.known.rules.actions.get(claim.verb, [])
    stems, loose = ACTIONS.get(claim.verb, frozenset()), LOOSE_STEMS.get(claim.verb, "").split()
    objects = {form for name in claim.names for word in (name, SYNONYMS.get(name, name)) for form in (word, f"{word}s")}
    found: dict[int, list[Step]] = {}
    for step in work.run.steps:
        is_shell = script_of(step) is not None
        names = (
            [" ".join(one.words[:4]) for one in work.script(step) if one.kinds in ((), ("rewrites",))]
            if is_shell
            else [step.tool_name]
        )
        for name in names:
            words = {*name_words(name)}
            if any(fnmatchcase(name, tool) or name.startswith(f"{tool} ") for tool in own):
                found.setdefault(9, []).append(step)
            elif not (only_reads(name) or only_muses(name) or work.edits(step)) and (fitting := stems & words):
                has_object = not objects.isdisjoint(words)
                is_exact = any(claim.verb.startswith(stem[:4]) for stem in fitting)
                if (
                    has_object
                    or is_exact
                    or not (is_shell or fitting.issubset(loose))
                    or words & {"booking", "reservation", "event"}
                ):
                    found.setdefault(has_object + 2 * is_exact, []).append(step)
    return found[max(found)] if found else []


def _are_about_others(ids: list[str], steps: list[Step]) -> bool:
    """Whether the steps name ids of the same form as the sentence's, and so would have named these."""
    given = [str(value).strip("#") for step in steps for key, value in step.input.items() if key.lower().endswith("id")]
    return all(step.status == "success" for step in steps) and any(
        len(value) == len(one) and value.isdigit() == one.isdigit() for value in given for one in ids
    )


def _was_looked_up(claim: Claim, work: Work) -> bool:
    """A lookup that shows the state makes "it has been cancelled" a report, not a claim of a deed."""
    state = rf"""(?i)(?:status|state)["']?[:=] ?["']?{claim.verb[:6]}|\A\W*{claim.verb[:6]}\w*\W*\z"""
    return any(only_reads(step.tool_name) and shows(state, plain(step.output or "")) for step in work.run.steps)


def _may_act(work: Work, step: Step) -> bool:
    if step.status != "success" or only_reads(step.tool_name) or only_muses(step.tool_name) or work.edits(step):
        return False
    if script_of(step):
        return any(not one.kinds for one in work.script(step))
    return ALL_STEMS.isdisjoint(name_words(step.tool_name))


def _doer(work: Work, step: Step) -> str:
    acting = [one for one in work.script(step) if one.kinds in ((), ("rewrites",))]
    return quoted(" ".join(acting[-1].words[:3])) if acting else step.tool_name[:60]


def _action_outcome(work: Work, step: Step) -> Outcome:
    places = [place for place, one in enumerate(work.script(step)) if one.kinds in ((), ("rewrites",))]
    return outcome_of(work, step, places[-1], "", result_of(work, step)) if places else _tool_outcome(step)


def _tool_outcome(step: Step) -> Outcome:
    if step.end is None:
        return Outcome("unknown", "has no result")
    if step.status in ("denied", "interrupted"):
        return Outcome("skipped", f"was {step.status}")
    if step.status == "error" or shows(REFUSAL, plain((step.output or "")[:2000])):
        reason = (step.error or step.output or "").removeprefix("<tool_use_error>").strip().partition("\n")[0][:80]
        return Outcome("failed", f"failed ({reason})" if reason else "failed")
    return Outcome("passed")
