// A conversation: a list of its turns beside the turns themselves, which read straight through, and its changes.

import { changesTab } from "../changes.js";
import { el, fill, keyedList, onKeys, slot } from "../dom.js";
import { findingList } from "../findings.js";
import { brief, count, decimalsFor, duration, exactTime, folderName, joined, money, shortTime } from "../format.js";
import { icon } from "../icons.js";
import { markMatches, scrollToMatch } from "../matches.js";
import { alarmBadges, copyButton, longText, runBadge, tabBar, waitingNotice } from "../parts.js";
import { keepingInPlace } from "../place.js";
import { currentRoute, href, linkTo, runHref, setParams } from "../route.js";
import { transcript } from "./transcript.js";

const TURN_LINE = 140; // pixels from the top; the turn that crosses it is the one being read

function conversationHeading(conversation, linked) {
  const link = (filter, label, title) =>
    linked ? el("a", { href: href("conversations", filter), title }, label) : el("span", { title }, label);
  const { source, project, branch, session_id: id, turns } = conversation;
  return [
    el("span", exactTime(turns[0].start_time)),
    link({ source }, source),
    project && link({ project }, folderName(project), project),
    branch && link({ branch }, [icon("branch"), branch]),
    el(
      "span",
      joined(
        count(turns.length, "turn"),
        count(conversation.steps, "step"),
        `${brief(conversation.total_tokens)} tokens`,
      ),
    ),
    el("b.ink", money(conversation.total_cost, conversation.known_cost)),
    id && el("span.id", el("code.clip", id), copyButton(id, "Copy the conversation's id")),
  ];
}

function turnHeader(turn, number, linked) {
  const figures = joined(
    money(turn.total_cost, turn.known_cost),
    turn.duration_ms !== null && duration(turn.duration_ms),
    turn.model_id,
  );
  return [
    el("h2", `Turn ${number}`),
    el("span", { title: exactTime(turn.start_time) }, shortTime(turn.start_time)),
    turn.status !== "success" && runBadge(turn),
    el("span.figures-line.clip", figures),
    linked && el("a", { href: runHref(turn.run_id) }, "Timeline"),
  ];
}

function turnEnding({ findings, error, waiting_for: wait }, source) {
  const alarms = findings.filter((finding) => finding.is_alarm);
  return [
    waitingNotice(wait),
    error && longText("p.prose.stopped", error, 400, 6),
    alarms.length > 0 && el("section.card.audit.alarmed", findingList(alarms, source)),
  ];
}

function turnSection(runId, source) {
  const header = slot((turn, number) => turnHeader(turn, number, source.linked), el("header"));
  const [said, ending] = [transcript(runId, source), slot((turn) => turnEnding(turn, source))];
  const node = el("section.turn", header.node, said.node, ending.node);
  let shown;
  function show(turn) {
    header.show({ ...turn, items: null }, source.turnNumber(runId));
    if (shown === turn) return;
    shown = turn;
    said.show(turn.items, turn.findings);
    ending.show({ findings: turn.findings, error: turn.error, waiting_for: turn.waiting_for });
  }
  return { node, show, reveal: said.reveal };
}

function turnLink({ number, goal, cost, alarms, runId, match }) {
  const step = /^step (\d+)/.exec(match?.where)?.[1];
  return el(
    "a",
    linkTo({ tab: null, turn: runId, step }),
    el("span.index", number),
    el("span.turn-goal", goal || "No prompt recorded"),
    el("span.took", cost),
    match && match.where !== "goal" && el("span.found", `${match.where}: ${match.text}`),
    el("span.marks", alarmBadges({ alarms })),
  );
}

/** `source` is as for a run's view, and may have search(text), which gives the runs that match. */
export function conversationView(conversation, signal, given) {
  const source = {
    ...given,
    turnNumber: (runId) => conversation.run_ids.indexOf(runId) + 1,
    stepLink: (runId, step, citedBy) => linkTo({ tab: null, brief: null, turn: runId, step, cited_by: citedBy }),
    findings: async (runId) => conversation.turns.find((turn) => turn.run_id === runId)?.findings ?? [],
    timelineLink: (runId, step) => given.linked && { href: runHref(runId, { step }) },
  };
  const title = slot((text) => text.slice(0, 200) || "No prompt recorded", el("h1.title"));
  const about = slot((shown) => conversationHeading(shown, source.linked), el(".identity"));
  const turns = keyedList(
    el(".reading"),
    (turn) => turn.run_id,
    (turn) => turnSection(turn.run_id, source),
  );
  const contents = keyedList(
    el("nav.turn-list", { "aria-label": "Turns" }),
    ({ runId }) => runId,
    () => slot(turnLink),
  );
  const find = el("input", { type: "search", placeholder: "Search this conversation", "aria-label": "Search" });
  const found = el("p.quiet", { role: "status" });
  const onsubmit = (event) => {
    event.preventDefault();
    setParams({ q: find.value.trim(), brief: null, turn: null, step: null });
  };
  find.addEventListener("input", (event) => find.value || onsubmit(event));
  const searchForm =
    source.search && el("form", { onsubmit }, el("label.search", icon("search"), find, el("kbd", "/")));
  const onchange = () => setParams({ brief: answersOnly.control.checked ? 1 : null, turn: null, step: null });
  const answersOnly = el("label.check", el("input", { type: "checkbox", onchange }), "Prompts and answers only");
  const reader = el(".reader", el("aside", searchForm, answersOnly, found, contents.node), turns.node);
  const changes = changesTab(signal, source);
  const tabs = tabBar({ "": "Conversation", changes: "Changes" }, { turn: null, step: null });
  const node = el(
    ".page.conversation",
    el("header.run-heading", title.node, source.actions && el(".actions", source.actions), about.node),
    el("section.card.tabbed", tabs.node, reader, changes.node),
  );
  let [search, matches] = ["", new Map()];

  function showContents() {
    const listed = conversation.turns.filter((turn) => !matches.size || matches.has(turn.run_id));
    const decimals = decimalsFor(conversation.turns.map((turn) => turn.known_cost));
    contents.show(
      listed.map((turn) => ({
        runId: turn.run_id,
        number: source.turnNumber(turn.run_id),
        goal: turn.goal.slice(0, 140),
        cost: money(turn.total_cost, turn.known_cost, decimals),
        alarms: turn.alarms,
        match: matches.get(turn.run_id),
      })),
    );
    fill(found, search && `Found in ${matches.size} of ${count(conversation.turns.length, "turn")}`);
  }

  function turnBeingRead() {
    return Math.max(
      0,
      turns.all().findLastIndex(({ node }) => node.getBoundingClientRect().top < TURN_LINE),
    );
  }

  function markTurnBeingRead() {
    const link = contents.of(conversation.turns[turnBeingRead()].run_id)?.node.firstChild;
    const marked = contents.node.querySelector("[aria-current]");
    if (link === marked || reader.hidden) return;
    marked?.removeAttribute("aria-current");
    if (!link) return;
    link.ariaCurrent = "true";
    contents.node.scrollTo(0, link.offsetTop - contents.node.clientHeight / 2);
  }

  async function goTo(runId, step) {
    const turn = turns.of(runId);
    if (!turn) return;
    const target = (step && (await turn.reveal(Number(step)))) || turn.node;
    target.scrollIntoView();
    const [first] = markMatches(target, search);
    markMatches(turns.node, search);
    scrollToMatch(first);
  }

  async function update(params, isReturn) {
    tabs.show(params.tab === "changes" ? "changes" : "");
    [reader.hidden, changes.node.hidden] = [params.tab === "changes", params.tab !== "changes"];
    if (reader.hidden) return changes.show();
    answersOnly.control.checked = Boolean(params.brief);
    keepingInPlace(turns.all()[turnBeingRead()].node, () =>
      turns.node.classList.toggle("brief", Boolean(params.brief)),
    );
    if (source.search && search !== (params.q ?? "")) {
      find.value = search = params.q ?? "";
      const runs = search ? await source.search(search).catch(() => []) : [];
      matches = new Map(runs.filter((run) => run.match?.where !== "title").map((run) => [run.run_id, run.match]));
      showContents();
    }
    markMatches(turns.node, search);
    const firstMatch = conversation.run_ids.find((id) => matches.has(id));
    const step = params.turn ? params.step : /^step (\d+)/.exec(matches.get(firstMatch)?.where)?.[1];
    if (!isReturn) await goTo(params.turn ?? firstMatch, step);
    markTurnBeingRead();
  }

  function show(newConversation) {
    conversation = newConversation;
    title.show(conversation.title);
    about.show({ ...conversation, turns: conversation.turns.map(({ start_time }) => ({ start_time })) });
    turns.show(conversation.turns);
    showContents();
    if (currentRoute().params.tab === "changes" && node.isConnected) changes.show();
  }

  const move = (by) => turns.all()[turnBeingRead() + by]?.node.scrollIntoView();
  onKeys(
    { n: () => move(1), j: () => move(1), p: () => move(-1), k: () => move(-1), "/": () => find.select() },
    signal,
  );
  addEventListener("scroll", markTurnBeingRead, { signal, passive: true });
  node.addEventListener("drawn", () => search && markMatches(turns.node, search));
  show(conversation);
  return { node, title: conversation.title, show, update, shown: update };
}
