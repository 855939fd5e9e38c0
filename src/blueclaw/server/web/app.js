// Shows the view that the URL names. A view is {node, title}, and may have:
//   shown(params, isReturn)   called once its node is in the page; on a return, the reader's place is restored
//   update(params, isReturn)  for new parameters, unless holds(params) says that they need a new view
//   refresh(changes)          see live.js

import { alarmsView } from "./alarms.js";
import { adoptToken, getChanges, hasToken, takeTokenFromUrl } from "./api.js";
import { compareView } from "./compare.js";
import { el, fill, safe } from "./dom.js";
import { conversationsView, runsView } from "./lists.js";
import { follow } from "./live.js";
import { nowView } from "./now.js";
import { notice, problem } from "./parts.js";
import { keepPlaceInTab, rememberedScroll, rememberScroll, restoreScroll } from "./place.js";
import { currentRoute, href } from "./route.js";
import { shell } from "./shell.js";
import { signInView } from "./sign-in.js";
import { statsView } from "./stats.js";
import { storedConversationView } from "./stored-conversation.js";
import { storedRunView } from "./stored-run.js";
import { wasteView } from "./waste.js";

const VIEWS = new Map([
  ["", conversationsView],
  ["conversations", conversationsView],
  ["runs", runsView],
  ["alarms", alarmsView],
  ["stats", statsView],
  ["waste", wasteView],
  ["compare", compareView],
  ["now", nowView],
]);
const VIEWS_OF_ONE = new Map([
  ["runs", storedRunView],
  ["conversations", storedConversationView],
]);
const frame = shell(() => navigate({ afresh: true }));
let open = null;

async function viewFor(path, params, signal) {
  const [, section, id] = /^([^/]*)\/?(.*)$/.exec(path);
  if (id && VIEWS_OF_ONE.has(section)) return VIEWS_OF_ONE.get(section)(decodeURIComponent(id), signal);
  if (VIEWS.has(path)) return VIEWS.get(path)(params, signal);
  return { title: "Not found", node: notice("There is no such page", homeLink()) };
}

function homeLink() {
  return el("a", { href: href("conversations") }, "See all conversations");
}

function begin(path) {
  open?.leaving.abort();
  open = { path, leaving: new AbortController() };
  return open.leaving.signal;
}

function present(view) {
  open.view = view;
  document.title = `${safe(view.title.slice(0, 80))} · blueclaw`;
  fill(frame.main, view.node).removeAttribute("aria-busy");
  (frame.main.querySelector("[autofocus]") ?? frame.main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

function signIn(refusal) {
  begin(null);
  frame.show(null);
  present(signInView(refusal, () => navigate({ afresh: true })));
}

/** Shows why a view failed. One that failed for want of the server is loaded again when the server is back. */
function showProblem(error) {
  const signal = begin(null);
  const retry = () => navigate({ afresh: true });
  const advice = error.status === 404 ? homeLink() : el("button", { onclick: retry }, "Try again");
  frame.connected(error.status !== 503);
  present({ title: "Problem", node: problem(error, advice) });
  follow(({ overdue }) => overdue && error.status >= 502 && retry(), {}, signal, frame.connected);
}

async function load(path, params, scroll) {
  const signal = begin(path);
  frame.main.setAttribute("aria-busy", "true");
  try {
    const seen = await getChanges(null, signal);
    const view = await viewFor(path, params, signal);
    if (signal.aborted) return;
    present(view);
    view.shown?.(params, scroll !== undefined);
    if (scroll) restoreScroll(scroll, signal);
    frame.connected(true);
    const refresh = async (changes) => {
      try {
        await view.refresh?.(changes);
      } catch (error) {
        if (error.status !== 404 || signal.aborted) throw error;
        showProblem(Object.assign(new Error("It has been purged."), { status: 404 }));
      }
    };
    follow(refresh, seen, signal, frame.connected);
  } catch (error) {
    if (!signal.aborted) showProblem(error);
  }
}

/** `sameEntry` says that the view changed its own parameters, so there is no place to go back to. */
async function navigate({ afresh = false, sameEntry = false } = {}) {
  const token = takeTokenFromUrl();
  if (token) await adoptToken(token);
  if (!hasToken()) return signIn(null);
  if (!history.state) history.replaceState(Math.random(), "");
  const { path, params } = currentRoute();
  const scroll = sameEntry ? undefined : rememberedScroll();
  frame.show(path, params);
  const stays = !afresh && !token && open?.path === path && open.view?.update && (open.view.holds?.(params) ?? true);
  if (!stays) return load(path, params, scroll);
  const { view, leaving } = open;
  await view.update(params, scroll !== undefined);
  if (scroll !== undefined) restoreScroll(scroll, leaving.signal);
}

history.scrollRestoration = "manual";
keepPlaceInTab();
for (const event of ["scroll", "click"]) {
  addEventListener(event, () => open?.view && rememberScroll(), { capture: true, passive: true });
}
addEventListener("popstate", () => navigate());
addEventListener("params", () => navigate({ sameEntry: true }));
addEventListener("refused", ({ detail }) => signIn(detail));
navigate();
