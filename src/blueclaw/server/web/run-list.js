// Every run that matches, fetched a page at a time as it scrolls into view.

import { get } from "./api.js";
import { el, fill } from "./dom.js";
import { clearFilters } from "./filters.js";
import { brief, count, duration, exactTime, folderName, joined, money, number, shortTime } from "./format.js";
import { alarmBadges, mark, notice, problem } from "./parts.js";
import { MOST_ROWS, virtualRows } from "./rows.js";

const PAGE = 50;
const SCROLL_PAUSE = 40; // dragging the scroll bar passes pages that nobody will see
const COLUMNS = { started: "Started", time: "Time", steps: "Steps", failed: "Failed", tokens: "Tokens", cost: "Cost" };

function highlighted(text, search = "") {
  const terms = search.match(/[\p{L}\p{N}]+/gu); // letters and digits, so none needs escaping
  return terms
    ? text.split(new RegExp(`(${terms.join("|")})`, "iu")).map((piece, at) => (at % 2 ? el("mark", piece) : piece))
    : text;
}

function runRow(run, href, search, withOwner) {
  const about =
    run.match && run.match.where !== "goal"
      ? [el("b", run.match.where), " ", highlighted(run.match.text, search)]
      : joined(run.source, run.model_id, folderName(run.project), withOwner && run.owner);
  return el(
    "div",
    el(
      "a.run-line",
      { href },
      mark(run.status),
      el(
        "span.what",
        el(
          "span.goal",
          el(
            "span.clip",
            run.goal ? highlighted(run.goal.slice(0, 300), search) : el("span.quiet", "No prompt recorded"),
          ),
          run.kind !== "work" && el("span.badge.quiet", run.kind),
          alarmBadges(run),
        ),
        el("span.about.clip", about),
      ),
      el("span.started", { title: exactTime(run.start_time) }, shortTime(run.start_time)),
      el("span.time", run.status === "running" ? "…" : duration(run.duration_ms)),
      el("span.steps", number(run.step_count)),
      el("span.failed.bad", run.failed_steps > 0 && number(run.failed_steps)),
      el("span.tokens", brief(run.total_tokens)),
      el("span.cost", money(run.total_cost, run.known_cost)),
    ),
  );
}

export function noRuns(filters) {
  if (Object.keys(filters).join() === "session") {
    const advice = [el("code", "blueclaw import"), " reads those of Claude Code and Codex."];
    return notice("No runs of this conversation are stored", advice, clearFilters());
  }
  if (Object.keys(filters).length) return notice("No runs match", "Try fewer words or a longer time.", clearFilters());
  return notice(
    "No runs yet",
    "They appear here as they are recorded.",
    [el("code", "blueclaw demo"), " records one, with no API key."],
    [el("code", "blueclaw import"), " reads what Claude Code and Codex have done."],
  );
}

export function runList(hrefOf, signal) {
  const total = el("span.total", { role: "status" });
  const message = el("div");
  let shown = { filters: {}, length: 0, pages: new Map() };
  const owners = new Set(); // named only once there are several
  let loading = null;
  let timer;

  const runAt = (index) => shown.pages.get(Math.floor(index / PAGE))?.[index % PAGE];
  const rows = virtualRows({
    label: "Runs",
    signal,
    draw: (index) => {
      const run = runAt(index);
      return run
        ? runRow(run, hrefOf(run), shown.filters.text, owners.size > 1)
        : el("div", el("a.run-line.ghost", el("span")));
    },
    onRange: () => {
      clearTimeout(timer);
      timer = setTimeout(fetchMissing, SCROLL_PAUSE);
    },
  });
  const heads = Object.entries(COLUMNS).map(([name, label]) => el(`span.${name}`, label));
  const head = el(".run-line.columns", { "aria-hidden": "true" }, el("span"), el("span", "Goal"), heads);
  const node = el(".card.run-list", head, rows.node, message);

  /** Fetches the pages around a range of rows that `listing` lacks. Says whether there were any. */
  async function fetchPages(listing, [first, last], until) {
    const wanted = [];
    for (let page = Math.floor(Math.max(0, first - 15) / PAGE); page <= (last + 15) / PAGE; page++) {
      if (!listing.pages.has(page)) wanted.push(page);
    }
    await Promise.all(
      wanted.map(async (page) => {
        listing.pages.set(page, []);
        try {
          const runs = await get("runs", { ...listing.filters, limit: PAGE, offset: page * PAGE }, until);
          listing.pages.set(page, runs);
          for (const run of runs) owners.add(run.owner);
        } catch (error) {
          listing.pages.delete(page);
          throw error;
        }
      }),
    );
    return wanted.length > 0;
  }

  async function fetchMissing() {
    // A failure leaves placeholders, which the next refresh fills.
    if (await fetchPages(shown, rows.range(), signal).catch(() => false)) rows.show();
  }

  function present(listing, shift = 0, error = null) {
    shown = listing;
    head.hidden = !listing.length;
    fill(total, !error && count(listing.length, "run"));
    const tooMany =
      listing.length > MOST_ROWS && notice(`These are the newest ${number(MOST_ROWS)}`, "Filter to reach older runs.");
    fill(message, error ? problem(error, clearFilters()) : listing.length ? tooMany : noRuns(listing.filters));
    rows.show(listing.length, shift);
  }

  async function load(filters) {
    loading?.abort();
    const mine = (loading = new AbortController());
    const until = AbortSignal.any([signal, mine.signal]);
    const listing = { filters, length: 0, pages: new Map() };
    node.ariaBusy = true;
    try {
      [, { runs: listing.length }] = await Promise.all([
        fetchPages(listing, [0, 0], until),
        get("count", filters, until),
      ]);
      present(listing);
    } catch (error) {
      if (until.aborted) return;
      present({ ...listing, failed: error }, 0, error);
    }
    [loading, node.ariaBusy] = [null, false];
  }

  async function refresh({ grown, overdue }) {
    const old = shown;
    if (loading || old.failed?.status === 400 || !(grown() || overdue || old.failed)) return;
    const listing = { filters: old.filters, pages: new Map(), length: (await get("count", old.filters, signal)).runs };
    const [first, last] = rows.range();
    const added = first > 0 ? listing.length - old.length : 0;
    await fetchPages(listing, [Math.min(first, first + added), last], signal);
    await fetchPages(listing, [first + added, last + added], signal);
    if (loading || shown !== old) return;
    // An import can add runs anywhere, so the shift is that of the first run in view.
    const anchor = runAt(first)?.run_id;
    const places = [...listing.pages].flatMap(([page, runs]) =>
      runs.flatMap((run, at) => (run.run_id === anchor ? [page * PAGE + at] : [])),
    );
    present(listing, places.length ? places[0] - first : 0);
  }

  return { node, total, load, refresh };
}
