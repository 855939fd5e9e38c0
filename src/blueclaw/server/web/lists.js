// Runs and Conversations: the filters, and the list that they choose.

import { el } from "./dom.js";
import { filterBar, filtersIn } from "./filters.js";
import { brief, duration, exactTime, folderName, joined, money, number, shortTime } from "./format.js";
import { searchPatterns } from "./matches.js";
import { pagedList } from "./paged-list.js";
import { alarmBadges, mark } from "./parts.js";
import { conversationHref, currentRoute, runHref, setParams } from "./route.js";

const SORTS = { "": "Newest", cost: "Dearest", tokens: "Most tokens", duration: "Longest", steps: "Most steps" };

function highlighted(text, search) {
  const pattern = searchPatterns(search).find((candidate) => text.search(candidate) >= 0);
  return pattern ? text.split(pattern).map((piece, at) => (at % 2 ? el("mark", piece) : piece)) : text;
}

function titleCell(title, search, badges, about) {
  const said = title ? highlighted(title.slice(0, 300), search) : el("span.quiet", "No prompt recorded");
  return el("span.what", el("span.goal", el("span.clip", said), badges), el("span.about.clip", about));
}

const timeCell = (iso) => el("span.started", { title: exactTime(iso) }, shortTime(iso));

/** A run's cost can be a part of it: that of one model, or of one period. */
function costCell(row, decimals) {
  const cost = money(row.total_cost, row.known_cost, decimals);
  if ("model_cost" in row && row.model_known_cost !== row.known_cost)
    return el("span.cost", money(row.model_cost, row.model_known_cost, decimals), el("span.about", `of ${cost}`));
  const whole = row.whole_run && money(row.whole_run.total_cost, row.whole_run.known_cost, decimals);
  return el("span.cost", cost, whole && el("span.about", `of ${whole}`));
}

const badgesOf = (row) => [row.kind !== "work" && el("span.badge.quiet", row.kind), alarmBadges(row)];

function runCells(run, { search, withOwner, decimals }) {
  const project = folderName(run.repository ?? run.project);
  const about =
    run.match && run.match.where !== "goal"
      ? [el("b", run.match.where), " ", highlighted(run.match.text, search)]
      : joined(project, run.branch, run.source, run.model_id, withOwner && run.owner);
  return [
    mark(run.status),
    titleCell(run.goal, run.match?.where === "goal" ? search : "", badgesOf(run), about),
    timeCell(run.start_time),
    el("span.time", run.status === "running" ? "…" : duration(run.duration_ms)),
    el("span.steps", number(run.step_count)),
    el("span.failed.bad", run.failed_steps > 0 && number(run.failed_steps)),
    el("span.tokens", brief(run.total_tokens)),
    costCell(run, decimals),
  ];
}

function conversationCells(conversation, { search, withOwner, decimals }) {
  const { project, branch, source, owner } = conversation;
  const about = joined(folderName(project), branch, source, withOwner && owner);
  return [
    titleCell(conversation.title, search, badgesOf(conversation), about),
    timeCell(conversation.end_time ?? conversation.start_time),
    el("span.time", number(conversation.runs)),
    el("span.steps", number(conversation.steps)),
    el("span.tokens", brief(conversation.total_tokens)),
    costCell(conversation, decimals),
  ];
}

/** The link to a run, at the place where a search found its words. */
function runLink(run) {
  const step = /^step (\d+)/.exec(run.match?.where)?.[1];
  return runHref(run.run_id, { step, q: currentRoute().params.text });
}

function conversationLink({ conversation, last_run_id: runId }) {
  const params = { q: currentRoute().params.text };
  return conversation ? conversationHref(conversation, params) : runHref(runId, params);
}

// Columns are [class, heading, the order that the heading chooses].
const RUNS = {
  title: "Runs",
  noun: "run",
  path: "runs",
  idOf: (run) => run.run_id,
  hrefOf: runLink,
  cells: runCells,
  columns: [
    ["mark", ""],
    ["what", "Prompt"],
    ["started", "Started", ""],
    ["time", "Time", "duration"],
    ["steps", "Steps", "steps"],
    ["failed", "Failed"],
    ["tokens", "Tokens", "tokens"],
    ["cost", "Cost", "cost"],
  ],
};
const CONVERSATIONS = {
  title: "Conversations",
  noun: "conversation",
  path: "conversations",
  countBy: "session",
  idOf: (conversation) => conversation.conversation ?? conversation.last_run_id,
  hrefOf: conversationLink,
  cells: conversationCells,
  columns: [
    ["what", "Title"],
    ["started", "Last active", ""],
    ["time", "Turns"],
    ["steps", "Steps", "steps"],
    ["tokens", "Tokens", "tokens"],
    ["cost", "Cost", "cost"],
  ],
};

async function listView(kind, params, signal) {
  const order = el(
    "select.order",
    { "aria-label": "Order", onchange: () => setParams({ sort: order.value }) },
    Object.entries(SORTS).map(([value, label]) => el("option", { value }, label)),
  );
  const [bar, list] = [filterBar(signal, order), pagedList(kind, signal)];
  const update = (params) => {
    bar.show(params);
    order.value = params.sort === "time" ? "" : (params.sort ?? "");
    return list.load(filtersIn(params), params.sort);
  };
  await update(params);
  const heading = el("header.heading", el("h1", kind.title), list.total);
  return {
    node: el(".page", heading, kind.intro, bar.node, list.node),
    title: kind.title,
    update,
    refresh: list.refresh,
  };
}

/** Compare uses this too, to pick a run, with its own `title`, `intro` and `hrefOf`. */
export const runsView = (params, signal, changes) => listView({ ...RUNS, ...changes }, params, signal);
export const conversationsView = (params, signal) => listView(CONVERSATIONS, params, signal);
