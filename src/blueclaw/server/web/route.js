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

/** This view's address, with some parameters changed. */
export function hrefWith(changes) {
  const { path, params } = currentRoute();
  return href(path, { ...params, ...changes });
}

/** Changes parameters without adding to the history. */
export function setParams(changes) {
  location.replace(hrefWith(changes));
}

/** The attributes of a link within a view. Following it adds nothing to the history, so Back leaves the view. */
export function linkTo(changes) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    setParams(changes);
  };
  return { href: hrefWith(changes), onclick };
}
