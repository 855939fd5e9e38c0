// The filter by time: a usual period, or a range of dates.

import { el } from "./dom.js";
import { DAY, TIME_ZONE } from "./format.js";
import { iconButton } from "./parts.js";
import { setParams } from "./route.js";

export const PERIOD_NAMES = ["since", "until"];
const RANGE = "range";
const USUAL_PERIODS = [
  { label: "Any time", since: "", until: "" },
  { label: "Last hour", since: "1h", until: "" },
  { label: "Today", since: "today", until: "" },
  { label: "Yesterday", since: "yesterday", until: "yesterday" },
  { label: "Last 24 hours", since: "24h", until: "" },
  { label: "Last 7 days", since: "7d", until: "" },
  { label: "Last 30 days", since: "30d", until: "" },
  { label: "Last 90 days", since: "90d", until: "" },
];

const isDate = (value) => /^\d{4}-\d\d-\d\d$/.test(value);
const usualPeriod = (params) =>
  USUAL_PERIODS.find((period) => PERIOD_NAMES.every((name) => period[name] === (params[name] ?? "")));

export function periodControl() {
  // While a year is being typed it passes through 0002, 0020 and 0202.
  const onchange = () => {
    if ([from, to].every((field) => !field.validity.rangeUnderflow)) setDates(from.value, to.value);
  };
  const [from, to] = ["From", "To"].map((label) =>
    el("input", { type: "date", "aria-label": label, min: "1971-01-01", max: "9998-12-31", onchange }),
  );
  const setDates = (since, until) => setParams({ since, until, before: null });
  const shift = (direction) => {
    const days = (Date.parse(to.value) - Date.parse(from.value)) / DAY + 1;
    const moved = ({ value }) => new Date(Date.parse(value) + direction * days * DAY).toISOString().slice(0, 10);
    setDates(moved(from), moved(to));
  };
  const arrows = [
    iconButton("left", "The period before", () => shift(-1)),
    iconButton("right", "The period after", () => shift(1)),
  ];
  const range = el(".range", from, el("span.quiet", "to"), to, arrows, el("span.quiet.zone", `Days in ${TIME_ZONE}`));
  const choose = () => {
    const period = USUAL_PERIODS.find(({ label }) => label === node.value);
    range.hidden = Boolean(period);
    if (period) setDates(period.since, period.until);
    else from.focus();
  };
  const node = el(
    "select",
    { "aria-label": "Period", onchange: choose },
    USUAL_PERIODS.map(({ label }) => el("option", label)),
    el("option", { value: RANGE }, "Range of dates…"),
  );

  function show(params) {
    const isTyping = range.contains(document.activeElement);
    const usual = !params.before && !isTyping && usualPeriod(params);
    node.value = usual ? usual.label : RANGE;
    node.classList.toggle("set", usual !== USUAL_PERIODS[0]);
    range.hidden = Boolean(usual);
    for (const [field, value] of [
      [from, params.since],
      [to, params.until],
    ]) {
      if (field !== document.activeElement) field.value = isDate(value) ? value : "";
    }
    for (const arrow of arrows) arrow.hidden = !(from.value && to.value);
  }

  /** Whether the control shows this parameter's value. */
  const shows = (name, params) => isDate(params[name]) || (!params.before && Boolean(usualPeriod(params)));
  return { node, range, show, shows };
}
