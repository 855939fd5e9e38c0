// The search field and the filters, which are those of `blueclaw trace list`. The URL holds their values.

import { get } from "./api.js";
import { el, fill, onKeys } from "./dom.js";
import { capital, words } from "./format.js";
import { icon } from "./icons.js";
import { linkTo, setParams } from "./route.js";

const TYPING_PAUSE = 200;
const named = (...values) => values.map((value) => [value, capital(words(value))]);
const CHOICES = {
  since: [
    ["", "Any time"],
    ["1h", "Last hour"],
    ["24h", "Last 24 hours"],
    ["7d", "Last 7 days"],
    ["30d", "Last 30 days"],
    ["90d", "Last 90 days"],
  ],
  status: [["", "Any status"], ...named("running", "success", "error", "interrupted", "limit", "crashed")],
  finding: [
    ["", "Any audit result"],
    ["any", "With an alarm"],
    ...named("contradicted", "unsupported", "outdated", "loop", "retry", "unpaired", "cut_off", "empty", "no_question"),
  ],
  kind: [["", "Any kind"], ...named("work", "test", "replay", "demo")],
};
const TYPED = {
  model: "Part of its name",
  source: "Such as claude-code",
  tool: "Its name",
  project: "A folder's name or path",
  session: "An id or its start",
  owner: "A person or a team",
};
const SUGGESTED = ["model", "source", "tool", "project", "owner"];
const NAMES = ["text", ...Object.keys(CHOICES), ...Object.keys(TYPED)];
const TUCKED_AWAY = ["kind", ...Object.keys(TYPED)];

export const filtersIn = (params) =>
  Object.fromEntries(NAMES.filter((name) => params[name]).map((name) => [name, params[name]]));
export const clearFilters = () =>
  el("a", linkTo(Object.fromEntries(NAMES.map((name) => [name, null]))), "Clear filters");

function choice(name) {
  const options = CHOICES[name].map(([value, label]) => el("option", { value }, label));
  return el("select", { name, "aria-label": capital(name) }, options);
}

function typed(name) {
  const suggestions = el("datalist", { id: `known-${name}` });
  const field = el("input", { name, placeholder: TYPED[name], list: suggestions.id, spellcheck: "false" });
  const suggest = async () => {
    const { groups } = await get("stats", { by: name }).catch(() => ({ groups: [] }));
    fill(
      suggestions,
      groups.slice(0, 100).map((group) => group.name && el("option", { value: group.name })),
    );
  };
  if (SUGGESTED.includes(name)) field.addEventListener("focus", suggest, { once: true });
  return el("label.field", capital(name), field, suggestions);
}

export function filterBar(signal) {
  const search = el("input", {
    name: "text",
    type: "search",
    placeholder: "Search goals, answers and steps",
    "aria-label": "Search",
  });
  const more = el(".more", { hidden: true }, Object.keys(TYPED).map(typed), el("label.field", "Kind", choice("kind")));
  const setOpen = (open) => {
    more.hidden = !open;
    toggle.ariaExpanded = open;
  };
  const toggle = el(
    "button",
    { type: "button", "aria-expanded": "false", onclick: () => setOpen(more.hidden) },
    icon("filter"),
    "More",
  );
  let timer;
  const submit = () => {
    clearTimeout(timer);
    setParams(Object.fromEntries(NAMES.map((name) => [name, node.elements[name].value.trim()])));
  };
  const oninput = ({ target }) => {
    clearTimeout(timer);
    timer = setTimeout(submit, target.matches("select") ? 0 : TYPING_PAUSE);
  };
  const node = el(
    "form.filters",
    { role: "search", autocomplete: "off", oninput },
    el("label.search", icon("search"), search, el("kbd", "/")),
    ["since", "status", "finding"].map(choice),
    toggle,
    more,
  );
  onKeys({ "/": () => search.select(), Escape: () => search.blur() }, signal);
  signal.addEventListener("abort", () => clearTimeout(timer));

  function show(params) {
    for (const name of NAMES) {
      const [field, value] = [node.elements[name], params[name] ?? ""];
      // A URL may hold any value that the command line takes.
      if (field.options && ![...field.options].some((option) => option.value === value))
        field.append(el("option", { value }, value));
      if (field.options || field !== document.activeElement) field.value = value;
      field.classList.toggle("set", Boolean(value));
    }
    if (TUCKED_AWAY.some((name) => params[name])) setOpen(true);
  }
  return { node, show };
}
