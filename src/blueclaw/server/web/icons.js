// Line icons on a grid of 16. Each state has its own shape, so that colour is never the only sign.

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";
const PATHS = {
  check: "M3.5 8.5l3 3 6-7",
  cross: "M4 4l8 8M12 4l-8 8",
  success: `${RING}M5.4 8.2l1.8 1.8 3.4-3.8`,
  error: `${RING}M5.9 5.9l4.2 4.2M10.1 5.9l-4.2 4.2`,
  denied: `${RING}M3.7 12.3l8.6-8.6`,
  stopped: `${RING}M6.4 5.8v4.4M9.6 5.8v4.4`,
  unknown: `${RING}M6.3 6.4a1.7 1.7 0 1 1 2.5 1.5c-.5.3-.8.5-.8 1M8 11.2v.1`,
  clock: `${RING}M8 4.8V8l2 1.4`,
  idle: RING,
  running: "M8 1.75a6.25 6.25 0 1 1-6.25 6.25",
  warning: "M8 2.2l6.3 11.1H1.7zM8 6.6v2.8M8 11.3v.1",
  model: "M8 2.5l1.5 4 4 1.5-4 1.5-1.5 4-1.5-4-4-1.5 4-1.5z",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 1 0 0-9M10.5 10.5l3 3",
  down: "M4 6l4 4 4-4",
  up: "M4 10l4-4 4 4",
  left: "M10 4L6 8l4 4",
  branch:
    "M4.5 2v8.5M4.5 10.5a1.5 1.5 0 1 0 0 3a1.5 1.5 0 1 0 0-3M11.5 3a1.5 1.5 0 1 0 0 3a1.5 1.5 0 1 0 0-3M11.5 6c0 3-7 1-7 4",
  right: "M6 4l4 4-4 4",
  copy: "M5.5 5.5h8v8h-8zM10.5 3.5v-1h-8v8h1",
  download: "M8 2.5v8M4.8 7.5L8 10.7l3.2-3.2M3 13.5h10",
  swap: "M2.5 5.5h11l-2.5-2.5M13.5 10.5h-11l2.5 2.5",
  filter: "M2.5 4h11M4.5 8h7M6.5 12h3",
  theme: `${RING}v12.5M8 5h3M8 8h4M8 11h3`,
  leave: "M6.5 2.5h-4v11h4M6.5 8h7M11 5.5L13.5 8 11 10.5",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("class", `icon icon-${name}`);
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
