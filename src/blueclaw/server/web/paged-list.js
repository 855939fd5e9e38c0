// Every run or conversation that matches, fetched a page at a time as it scrolls into view.

import { getFiltered } from "./api.js";
import { el, fill, slot } from "./dom.js";
import { clearFilters } from "./filters.js";
import { costOf, count, decimalsFor, joined, number } from "./format.js";
import { icon } from "./icons.js";
import { notice, problem } from "./parts.js";
import { linkTo } from "./route.js";
import { MOST_ROWS, virtualRows } from "./rows.js";

const PAGE = 50;
const SCROLL_PAUSE = 40; // dragging the scroll bar passes pages that nobody will see

export function noRuns(filters) {
  const importing = [el("code", "blueclaw import"), " reads what Claude Code, Codex and other agents have done."];
  if (Object.keys(filters).join() === "session")
    return notice("No runs of this conversation are stored", importing, clearFilters());
  if (Object.keys(filters).length) return notice("No runs match", "Try fewer words or a longer time.", clearFilters());
  const demo = [el("code", "blueclaw demo"), " records one, with no API key."];
  return notice("No runs yet", "They appear here as they are recorded.", demo, importing);
}

function columnHeadings(columns, sort) {
  return columns.map(([name, label, order]) => {
    if (order === undefined) return el(`span.${name}`, label);
    const isChosen = order === (sort ?? "");
    const link = { ...linkTo({ sort: order }), "aria-current": isChosen && "true", title: `Sort by ${label}` };
    return el(`span.${name}`, el("a", link, isChosen && icon("down"), label));
  });
}

/** `kind` says what is listed and how: see lists.js. */
export function pagedList(kind, signal) {
  const [counted, summed, message] = [el("span.total", { role: "status" }), el("span.sum"), el("div")];
  let shown = { filters: {}, length: 0, pages: new Map() };
  const owners = new Set(); // named only once there are several
  let loading = null;
  let timer;

  const itemAt = (index) => shown.pages.get(Math.floor(index / PAGE))?.[index % PAGE];
  const rows = virtualRows({
    label: kind.title,
    signal,
    draw: (index) => {
      const item = itemAt(index);
      if (!item) return el("div", el("a.run-line.ghost", el("span")));
      return el(
        "div",
        el(
          "a.run-line",
          { href: kind.hrefOf(item) },
          kind.cells(item, { search: shown.filters.text, withOwner: owners.size > 1, decimals: shown.decimals }),
        ),
      );
    },
    onRange: () => {
      clearTimeout(timer);
      timer = setTimeout(fetchMissing, SCROLL_PAUSE);
    },
  });
  const head = slot((sort) => columnHeadings(kind.columns, sort), el(".run-line.columns"));
  const node = el(`.card.run-list.of-${kind.path}`, head.node, rows.node, message);

  async function countOf(filters, until) {
    return (await getFiltered("count", { ...filters, by: kind.countBy }, until))[kind.path];
  }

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
          const query = { ...listing.filters, sort: listing.sort, limit: PAGE, offset: page * PAGE };
          const items = await getFiltered(kind.path, query, until);
          listing.pages.set(page, items);
          if (listing.decimals !== 2) listing.decimals = decimalsFor(items.map((item) => item.known_cost));
          for (const item of items) owners.add(item.owner);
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

  /** Says what a filtered list adds up to, so that it can be held against the figure that led here. */
  async function showSum({ filters, length }) {
    if (!length || !Object.keys(filters).length) return fill(summed);
    const by = filters.model_id && "model";
    const stats = await getFiltered("stats", { ...filters, by }, signal).catch(() => null);
    if (shown.filters !== filters) return;
    const model = by && stats?.groups.find((group) => group.name === filters.model_id);
    const hasOthers = model && model.total_cost !== stats.total_cost;
    fill(summed, stats && joined(hasOthers && `${costOf(model)} on this model`, `${costOf(stats)} in all`));
  }

  function present(listing, shift = 0, error = null) {
    shown = listing;
    head.show(listing.sort);
    head.node.hidden = !listing.length;
    fill(counted, !error && count(listing.length, kind.noun));
    const tooMany =
      listing.length > MOST_ROWS && notice(`These are the first ${number(MOST_ROWS)}`, "Filter to reach the others.");
    fill(message, error ? problem(error, clearFilters()) : listing.length ? tooMany : noRuns(listing.filters));
    rows.show(listing.length, shift);
  }

  async function load(filters, sort) {
    loading?.abort();
    const mine = (loading = new AbortController());
    const until = AbortSignal.any([signal, mine.signal]);
    const listing = { filters, sort, length: 0, pages: new Map() };
    node.ariaBusy = true;
    fill(summed);
    try {
      [, listing.length] = await Promise.all([fetchPages(listing, [0, 0], until), countOf(filters, until)]);
      present(listing);
      showSum(listing);
    } catch (error) {
      if (until.aborted) return;
      present({ ...listing, length: 0, failed: error }, 0, error);
    }
    [loading, node.ariaBusy] = [null, false];
  }

  async function refresh({ grown, overdue, purged }) {
    const old = shown;
    if (loading || old.failed?.status === 400 || !(grown() || overdue || purged || old.failed)) return;
    const { filters, sort } = old;
    const listing = { filters, sort, decimals: old.decimals, pages: new Map(), length: await countOf(filters, signal) };
    const [first, last] = rows.range();
    const added = first > 0 ? listing.length - old.length : 0;
    await fetchPages(listing, [Math.min(first, first + added), last], signal);
    await fetchPages(listing, [first + added, last + added], signal);
    if (loading || shown !== old) return;
    // An import can add runs anywhere, so the shift is that of the first row in view.
    const anchor = itemAt(first) && kind.idOf(itemAt(first));
    const places = [...listing.pages].flatMap(([page, items]) =>
      items.flatMap((item, at) => (kind.idOf(item) === anchor ? [page * PAGE + at] : [])),
    );
    // A row that has itself jumped to the top, by growing, must not take the reader with it.
    present(listing, places.length && places[0] > 0 ? places[0] - first : 0);
    if (grown() || purged) await showSum(listing);
  }

  return { node, total: [counted, summed], load, refresh };
}
