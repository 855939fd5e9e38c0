// What surrounds every view: the navigation, the state of the connection, and the theme.

import { forgetToken } from "./api.js";
import { el, fill, slot } from "./dom.js";
import { filtersIn } from "./filters.js";
import { capital, TIME_ZONE } from "./format.js";
import { iconButton } from "./parts.js";
import { href } from "./route.js";

const THEME = "blueclaw-theme";
const FILTERED_VIEWS = ["conversations", "runs", "alarms", "stats", "waste"];

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
  dispatchEvent(new Event("theme"));
}

/** To the theme that the system does not use, and then back to following the system. */
function switchTheme(system) {
  const other = system.matches ? "light" : "dark";
  if (localStorage.getItem(THEME) === other) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, other);
  applyTheme();
}

export function shell(onSignOut) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const main = el("main", { tabindex: -1 }, el("p.loading", "Loading…"));
  const links = [...FILTERED_VIEWS, "compare", "now"].map((name) => [name, el("a", capital(name))]);
  const connection = slot(
    (up) => el(`span.${up ? "good" : "bad"}`, el("span.dot"), el("span", up ? "Live" : "Offline")),
    el(".connection", { role: "status" }),
  );
  const signOut = iconButton("leave", "Sign out", () => {
    forgetToken();
    onSignOut();
  });
  const nav = el(
    "nav",
    { "aria-label": "Views" },
    links.map(([, link]) => link),
  );
  const logo = el("img", { src: "static/icon.svg", alt: "", width: 22, height: 22 });
  const brand = el("a.brand", { href: href("conversations"), "aria-label": "blueclaw" }, logo, el("span", "blueclaw"));
  const theme = iconButton("theme", "Switch between light and dark", () => switchTheme(system));
  const zone = el("span.zone.quiet", { title: "All times and days are in this zone" }, TIME_ZONE);
  const unreadable = el("p.banner", { role: "status", hidden: true });
  const utilities = el(".utilities", zone, connection.node, theme, signOut);
  document.body.append(el("header.top", brand, nav, utilities), unreadable, main);
  addEventListener("unreadable", ({ detail: ids }) => {
    const advice = [el("code", "blueclaw doctor"), " says what to do."];
    fill(unreadable, `Left out as unreadable: ${ids.replaceAll(",", ", ")}. `, advice).hidden = !ids;
  });
  system.addEventListener("change", applyTheme);
  applyTheme();

  /** `path` is null until someone signs in. The views that have filters hand them to each other. */
  function show(path, params = {}) {
    for (const part of [nav, connection.node, signOut]) part.hidden = path === null;
    const section = path?.split("/")[0] || "conversations";
    for (const [name, link] of links) {
      const handsOver = [name, path || section].every((view) => FILTERED_VIEWS.includes(view)) && name !== section;
      link.href = href(name, handsOver ? filtersIn(params) : {});
      link.ariaCurrent = name === section ? "page" : null;
      if (name === section) nav.scrollTo(link.offsetLeft - nav.clientWidth / 2, 0);
    }
  }
  return { main, show, connected: connection.show };
}
