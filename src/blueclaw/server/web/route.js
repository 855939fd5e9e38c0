// The state of a view lives in the URL's fragment: #/runs/ID?step=3.

export function currentRoute() {
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash);
  return { path, params: Object.fromEntries(new URLSearchParams(query)) };
}

export function queryOf(params) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value || value === 0)));
  return query && `?${query}`;
}

export const href = (path, params = {}) => `#/${path}${queryOf(params)}`;
export const runPath = (id) => `runs/${encodeURIComponent(id)}`;
export const runHref = (id, params) => href(runPath(id), params);
export const conversationHref = (id, params) => href(`conversations/${encodeURIComponent(id)}`, params);

/** This view's address, with some parameters changed. */
export function hrefWith(changes) {
  const { path, params } = currentRoute();
  return href(path, { ...params, ...changes });
}

/** Changes parameters without adding to the history. */
export function setParams(changes) {
  history.replaceState(history.state, "", hrefWith(changes));
  dispatchEvent(new Event("params"));
}

/** The attributes of a link within a view. Back undoes it, unless `replaces()` says that it is too small a move. */
export function linkTo(changes, replaces = () => false) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    // The address may have changed since the link was drawn.
    if (!replaces() && hrefWith(changes) !== location.hash) history.pushState(Math.random(), "");
    setParams(changes);
  };
  return { href: hrefWith(changes), onclick };
}
