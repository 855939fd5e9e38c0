// Now: every running conversation, with those who need you first.

import { get, post, serverTime } from "./api.js";
import { el, fill, keyedList, slot } from "./dom.js";
import { brief, count, exactTime, joined, money, percent } from "./format.js";
import { alarmBadges, badge, lookOf, notice, stackedBar } from "./parts.js";
import { href } from "./route.js";

function elapsed(iso) {
  const seconds = Math.max(0, Math.floor((serverTime() - Date.parse(iso)) / 1000));
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  if (!hours) return minutes ? `${minutes}m` : `${seconds}s`;
  return hours < 48 ? `${hours}h${String(minutes).padStart(2, "0")}m` : `${Math.floor(hours / 24)}d`;
}

const clock = (iso) => iso && el("time", { datetime: iso, title: `Since ${exactTime(iso)}` });

function dismissButton({ key }) {
  const onclick = () => post("sessions/dismiss", { key }).catch((error) => fill(button, error.message));
  const button = el("button.link", { onclick }, "Dismiss");
  return button;
}

function sessionCard(session) {
  const { indicator, context_share: share, context_tokens: tokens } = session;
  const context = share
    ? [stackedBar([[share > 0.8 ? "waiting" : "series-1", share]], 1), `${percent(share)} of context`]
    : tokens > 0 && `${brief(tokens)} in context`;
  return el(
    `article.card.session.is-${lookOf(indicator)[1]}`,
    el(
      "header",
      badge(indicator, indicator === "asking" ? indicator : session.state),
      alarmBadges(session),
      el("span.since", clock(session.since)),
    ),
    el(
      "h2.clip",
      el(
        "a",
        { href: href("conversations", { session: session.session_id }), title: session.cwd },
        session.title ?? session.project ?? session.session_id,
      ),
    ),
    el(
      "p.quiet.clip",
      joined(
        session.title && session.project,
        session.branch,
        session.agent,
        session.host,
        session.model_id,
        session.tty,
      ),
    ),
    session.goal && el("p.asked", session.goal.slice(0, 300)),
    session.detail && el("p.doing", el("span", session.detail.slice(0, 300)), clock(session.tool_since)),
    el(
      "footer",
      el("span.context", context),
      session.state === "dead" && !session.host && dismissButton(session),
      session.counting && !session.known_cost ? "…" : money(session.total_cost, session.known_cost),
    ),
  );
}

export async function nowView(params, signal) {
  const total = slot((sessions) => count(sessions, "conversation"), el("span.total", { role: "status" }));
  const cards = keyedList(
    el(".sessions"),
    ({ key }) => key,
    () => slot(sessionCard),
  );
  const empty = el(
    ".card",
    notice("No agent is running", "Conversations of your agents appear here while they are open."),
  );

  async function refresh() {
    const sessions = await get("sessions", {}, signal);
    cards.show(sessions);
    for (const time of cards.node.querySelectorAll("time")) time.textContent = elapsed(time.dateTime);
    total.show(sessions.length);
    empty.hidden = sessions.length > 0;
  }

  await refresh();
  return {
    node: el(".page", el("header.heading", el("h1", "Now"), total.node), cards.node, empty),
    title: "Now",
    refresh,
  };
}
