// The search field and the filters, which are those of `blueclaw trace list`. The URL holds their values.

import { get } from "./api.js";
import { el, fill, onKeys } from "./dom.js";
import { capital, folderName, words } from "./format.js";
import { icon } from "./icons.js";
import { PERIOD_NAMES, periodControl } from "./period.js";
import { currentRoute, linkTo, setParams } from "./route.js";

const TYPING_PAUSE = 200;
const NOT_FILTERS = ["sort", "by", "split", "a", "b", "all"];
const named = (names) => names.split(" ").map((value) => [value, capital(words(value))]);
// Those without options here offer the values that the store holds.
const CHOICES = {
  project: [],
  status: named("running success error interrupted limit unfinished crashed"),
  finding: [
    ["any", "With an alarm"],
    ...named("tampering contradicted unsupported outdated loop retry unpaired cut_off empty no_question"),
  ],
  model_id: [],
  source: [],
  tool: [],
  branch: [],
  owner: [],
  kind: named("work test replay demo"),
};
const TYPED = { file: "A changed path", commit: "A hash or its start", session: "An id or its start" };
const IN_FRONT = ["project", "status", "finding"];
const FIELDS = ["text", ...Object.keys(CHOICES), ...Object.keys(TYPED)];
const TUCKED_AWAY = FIELDS.filter((name) => name !== "text" && !IN_FRONT.includes(name));

const labelOf = (name) => name.replace("_id", "");

/** Every parameter but a view's own goes to the server, which refuses one that it does not know. */
export const filtersIn = (params) =>
  Object.fromEntries(Object.entries(params).filter(([name, value]) => value && !NOT_FILTERS.includes(name)));

export function clearFilters() {
  const cleared = Object.keys(filtersIn(currentRoute().params)).map((name) => [name, null]);
  return el("a", linkTo(Object.fromEntries(cleared)), "Clear filters");
}

/** Gives a select these options, and keeps its value: a URL may hold any that the command line takes. */
function offer(select, options, value) {
  const any = select.name === "finding" ? "Any audit result" : `Any ${labelOf(select.name)}`;
  const all = [["", any], ...options];
  if (!all.some(([other]) => other === value)) all.push([value, value]);
  if (select.options.length !== all.length || ![...select.options].some((option) => option.value === value)) {
    fill(
      select,
      all.map(([value, label]) => el("option", { value }, label)),
    );
  }
  select.value = value;
}

/** A project goes by its folder's name, unless another has the same. */
function projectOptions(paths) {
  const byName = Map.groupBy(paths, folderName);
  return paths
    .map((path) => [path, byName.get(folderName(path)).length > 1 ? path : (folderName(path) ?? path)])
    .sort((a, b) => a[1].localeCompare(b[1]));
}

/** A filter that has no field, such as one that a link from Stats set. */
function filterChip([name, value]) {
  const remove = { ...linkTo({ [name]: null }), title: "Remove this filter" };
  return el("a.chip.removable", remove, el("span.clip", `${words(name)}: ${value}`), icon("cross"));
}

/** `order` is a control that goes beside the filters. */
export function filterBar(signal, order = null) {
  const search = el("input", {
    name: "text",
    type: "search",
    placeholder: "Search prompts, answers and steps",
    "aria-label": "Search",
  });
  const choice = (name) => el("select", { name, "aria-label": capital(labelOf(name)) });
  const field = (name) =>
    el(
      "label.field",
      el("span", capital(labelOf(name))),
      TYPED[name] ? el("input", { name, placeholder: TYPED[name], spellcheck: "false" }) : choice(name),
    );
  const more = el(".more", { hidden: true }, TUCKED_AWAY.map(field));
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
  const [period, chips] = [periodControl(), el(".chips")];
  const options = { ...CHOICES };
  let timer;
  const submit = () => {
    clearTimeout(timer);
    setParams(Object.fromEntries(FIELDS.map((name) => [name, node.elements[name].value.trim()])));
  };
  const oninput = ({ target }) => {
    if (!FIELDS.includes(target.name)) return;
    clearTimeout(timer);
    timer = setTimeout(submit, target.matches("select") ? 0 : TYPING_PAUSE);
  };
  const node = el(
    "form.filters",
    { role: "search", autocomplete: "off", oninput },
    el("label.search", icon("search"), search, el("kbd", "/")),
    period.node,
    IN_FRONT.map(choice),
    order,
    toggle,
    period.range,
    more,
    chips,
  );
  const startSearch = () => {
    scrollTo(0, 0);
    search.select();
  };
  onKeys({ "/": startSearch, Escape: () => search.blur() }, signal);
  signal.addEventListener("abort", () => clearTimeout(timer));

  async function loadValues() {
    const known = await get("values", {}, signal).catch(() => ({}));
    for (const name of Object.keys(CHOICES).filter((name) => known[labelOf(name)])) {
      const values = known[labelOf(name)];
      options[name] = name === "project" ? projectOptions(values) : values.map((value) => [value, value]);
      offer(node.elements[name], options[name], node.elements[name].value);
    }
  }

  function show(params) {
    for (const name of FIELDS) {
      const [field, value] = [node.elements[name], params[name] ?? ""];
      if (options[name]) offer(field, options[name], value);
      else if (field !== document.activeElement) field.value = value;
      field.classList.toggle("set", Boolean(value));
    }
    const isShown = (name) => FIELDS.includes(name) || (PERIOD_NAMES.includes(name) && period.shows(name, params));
    const others = Object.entries(filtersIn(params)).filter(([name]) => !isShown(name));
    fill(chips, others.map(filterChip)).hidden = !others.length;
    period.show(params);
    if (TUCKED_AWAY.some((name) => params[name])) setOpen(true);
  }
  loadValues();
  return { node, show };
}
