// Figures as text, written as the terminal writes them. What the record lacks is `?`, never 0.

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const CENTS = new Intl.NumberFormat("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const THIS_YEAR = new Intl.DateTimeFormat("en-US", { month: "short", day: "numeric", ...CLOCK });
const OTHER_YEAR = new Intl.DateTimeFormat("en-US", { dateStyle: "medium" });
const EXACT = new Intl.DateTimeFormat("en-US", { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

export const number = (value) => (value == null ? "?" : WHOLE.format(value));
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const words = (name) => name.replaceAll("_", " ");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
export const folderName = (path) => path?.split(/[/\\]/).findLast(Boolean);
export const exactTime = (iso) => EXACT.format(new Date(iso));

/** An id of 19 digits in a tool's input must not be shown rounded. */
export function parseExactly(json) {
  const keep = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value;
  return JSON.parse(json, /[:,[]-?\d{16}/.test(json) ? keep : undefined);
}

export function brief(value) {
  for (const [size, unit] of [
    [1e9, "B"],
    [1e6, "M"],
    [1e3, "k"],
  ]) {
    if (value >= Math.max(size, 10_000)) return `${(value / size).toFixed(1)}${unit}`;
  }
  return number(value);
}

export function money(cost, atLeast = 0) {
  if (cost == null) return atLeast ? `≥${money(atLeast)}` : "$?";
  if (Math.abs(cost) >= 10 || !cost) return `$${CENTS.format(cost)}`;
  return cost > 0 && cost < 5e-5 ? "<$0.0001" : `$${cost.toFixed(4)}`;
}

export function duration(milliseconds) {
  if (milliseconds == null) return "?";
  if (milliseconds < 999.5) return `${milliseconds.toFixed(0)}ms`;
  const seconds = Math.round(milliseconds / 1000);
  const minutes = Math.floor(seconds / 60);
  const rest = (amount) => String(amount % 60).padStart(2, "0");
  if (!minutes) return `${(milliseconds / 1000).toFixed(1)}s`;
  return minutes < 60 ? `${minutes}m${rest(seconds)}s` : `${Math.floor(minutes / 60)}h${rest(minutes)}m`;
}

export function percent(share) {
  return share == null ? "?" : `${(share * 100).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`;
}

export function shortTime(iso) {
  const moment = new Date(iso);
  return (moment.getFullYear() === new Date().getFullYear() ? THIS_YEAR : OTHER_YEAR).format(moment);
}
