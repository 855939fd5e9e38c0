// What surrounds every view: the navigation, the state of the connection, and the theme.

import { forgetToken } from "./api.js";
import { el, slot } from "./dom.js";
import { filtersIn } from "./filters.js";
import { capital } from "./format.js";
import { iconButton } from "./parts.js";
import { href } from "./route.js";

const THEME = "blueclaw-theme";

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
  const links = ["runs", "compare", "stats", "now"].map((name) => [name, el("a", capital(name))]);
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
  const brand = el("a.brand", { href: href("runs"), "aria-label": "blueclaw" }, logo, el("span", "blueclaw"));
  const theme = iconButton("theme", "Switch between light and dark", () => switchTheme(system));
  document.body.append(el("header.top", brand, nav, el(".utilities", connection.node, theme, signOut)), main);
  system.addEventListener("change", applyTheme);
  applyTheme();

  /** `section` is null until someone signs in. Runs and Stats hand their filters to each other. */
  function show(section, params = {}) {
    for (const part of [nav, connection.node, signOut]) part.hidden = !section;
    for (const [name, link] of links) {
      const filtered = [name, section].every((view) => view === "runs" || view === "stats") && name !== section;
      link.href = href(name, filtered ? filtersIn(params) : {});
      link.ariaCurrent = name === section ? "page" : null;
    }
  }
  return { main, show, connected: connection.show };
}
