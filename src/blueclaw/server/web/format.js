// Figures as text, written as the terminal writes them. What the record lacks is `?`, never 0.

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const CENTS = new Intl.NumberFormat("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const BROWSER_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;
/** Every time on the page is in this zone, and so is every day that the server sums for it. */
export const TIME_ZONE = /^[A-Z]/.test(BROWSER_ZONE) && !/unknown/i.test(BROWSER_ZONE) ? BROWSER_ZONE : "UTC";
export const DAY = 86_400_000;
const timeFormat = (options) => new Intl.DateTimeFormat("en-US", { ...options, hourCycle: "h23", timeZone: TIME_ZONE });
const DAY_AND_TIME = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };
const THIS_YEAR = timeFormat(DAY_AND_TIME);
const OTHER_YEAR = timeFormat({ ...DAY_AND_TIME, year: "numeric" });
const EXACT = timeFormat({ dateStyle: "medium", timeStyle: "medium" });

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

/** Without `decimals`, it has cents from ten dollars up, and otherwise four decimals. */
export function money(cost, atLeast = 0, decimals = null) {
  if (cost == null) return atLeast ? `≥${money(atLeast, 0, decimals)}` : "$?";
  const digits = decimals ?? (Math.abs(cost) >= 10 || !cost ? 2 : 4);
  if (cost > 0 && cost < 10 ** -digits / 2) return `<$${(10 ** -digits).toFixed(digits)}`;
  return `$${digits === 2 ? CENTS.format(cost) : cost.toFixed(digits)}`;
}

/** A column's costs are all written alike: in cents once any reaches a dollar. */
export const decimalsFor = (costs) => (costs.some((cost) => cost >= 1) ? 2 : 4);

/** The cost of a group in Stats, which may be known only in part. */
export const costOf = (sum, decimals) => money(sum.cost_is_partial ? null : sum.total_cost, sum.total_cost, decimals);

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
