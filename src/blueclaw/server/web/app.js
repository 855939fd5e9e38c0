// Shows the view that the URL names. A view is {node, title}, and may have:
//   shown(params)     called once its node is in the page
//   update(params)    for new parameters, unless holds(params) says that they need a new view
//   refresh(changes)  see live.js

import { get, hasToken, takeTokenFromUrl } from "./api.js";
import { compareView } from "./compare.js";
import { el, fill, safe } from "./dom.js";
import { follow } from "./live.js";
import { nowView } from "./now.js";
import { notice, problem } from "./parts.js";
import { currentRoute, href } from "./route.js";
import { runsView } from "./runs.js";
import { shell } from "./shell.js";
import { signInView } from "./sign-in.js";
import { statsView } from "./stats.js";
import { storedRunView } from "./stored-run.js";

const VIEWS = new Map(
  Object.entries({ "": runsView, runs: runsView, compare: compareView, stats: statsView, now: nowView }),
);
const frame = shell(() => navigate(true));
const scrolls = new Map(); // by history entry
let open = null;

async function viewFor(path, params, signal) {
  if (path.startsWith("runs/")) return storedRunView(decodeURIComponent(path.slice(5)), signal);
  if (VIEWS.has(path)) return VIEWS.get(path)(params, signal);
  return { title: "Not found", node: notice("There is no such page", allRunsLink()) };
}

function allRunsLink() {
  return el("a", { href: href("runs") }, "See all runs");
}

function begin(path) {
  open?.leaving.abort();
  open = { path, leaving: new AbortController() };
  return open.leaving.signal;
}

function present(view, scroll = 0) {
  open.view = view;
  document.title = `${safe(view.title.slice(0, 80))} · blueclaw`;
  fill(frame.main, view.node).removeAttribute("aria-busy");
  (frame.main.querySelector("[autofocus]") ?? frame.main).focus({ preventScroll: true });
  scrollTo(0, scroll);
}

function signIn(refused) {
  begin(null);
  frame.show(null);
  present(signInView(refused, () => navigate(true)));
}

async function navigate(afresh = false) {
  afresh = takeTokenFromUrl() || afresh;
  if (!hasToken()) return signIn(false);
  if (!history.state) history.replaceState(Math.random(), "");
  const { path, params } = currentRoute();
  frame.show(path.split("/")[0] || "runs", params);
  if (!afresh && open?.path === path && open.view?.update && (open.view.holds?.(params) ?? true)) {
    return open.view.update(params);
  }
  const [signal, scroll] = [begin(path), scrolls.get(history.state)];
  frame.main.setAttribute("aria-busy", "true");
  try {
    const [{ position }, view] = await Promise.all([get("changes", {}, signal), viewFor(path, params, signal)]);
    if (signal.aborted) return;
    present(view, scroll);
    view.shown?.(params);
    frame.connected(true);
    follow(view, position, signal, frame.connected);
  } catch (error) {
    if (signal.aborted) return;
    const retry = el("button", { onclick: () => navigate(true) }, "Try again");
    frame.connected(error.status < 500);
    present({ title: "Problem", node: problem(error, error.status === 404 ? allRunsLink() : retry) });
  }
}

history.scrollRestoration = "manual";
addEventListener("scroll", () => open?.view && scrolls.set(history.state, scrollY), { passive: true });
addEventListener("hashchange", () => navigate());
addEventListener("refused", () => signIn(true));
navigate();
