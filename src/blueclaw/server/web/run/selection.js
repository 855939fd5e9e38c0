// Which step or model call is open: `?step=3` or `?call=2`. A selection is {type, index}, as a row is.

import { currentRoute, linkTo, setParams } from "../route.js";

export const NOTHING = { step: null, call: null };

export function selectionIn(params) {
  const [type, index] = params.step ? ["step", params.step] : ["model", params.call];
  return /^\d{1,9}$/.test(index) ? { type, index: Number(index) } : null;
}

const paramsFor = ({ type, index }) => ({ ...NOTHING, [type === "step" ? "step" : "call"]: index });

export const isSame = (a, b) => a?.type === b?.type && a?.index === b?.index;
const selected = () => selectionIn(currentRoute().params);
/** Back undoes a jump to this row, as from a finding to its evidence. */
export const linkToRow = (row) => linkTo(paramsFor(row));

/** The attributes of a row in a list, which show whether it is the open one. Back closes the panel. */
export function rowLink(row) {
  return { ...linkTo(paramsFor(row), selected), "aria-current": isSame(row, selected()) && "true" };
}

let panelTimer;

/** An open panel follows the keyboard once that rests, as browsers ration changes of address. */
export function followWithPanel(row) {
  clearTimeout(panelTimer);
  panelTimer = setTimeout(() => selected() && setParams(paramsFor(row)), 70);
}
