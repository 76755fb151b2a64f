// Where the user is. It is all in the fragment, so that any view can be reloaded or passed on.

export function address() {
  const [path, query] = location.hash.slice(1).split(/\?(.*)/);
  return { path: path || "/", query: new URLSearchParams(query) };
}

export const asked = (name) => address().query.get(name) ?? "";

/** This page's link with some of its query changed. An empty value drops a name. */
export function linkWith(changes) {
  const { path, query } = address();
  for (const [name, value] of Object.entries(changes)) {
    if (value == null || value === "") query.delete(name);
    else query.set(name, value);
  }
  return `#${path}${query.size ? `?${query}` : ""}`;
}

/** Changes the query without adding to the tab's history, and without drawing again. */
export const amend = (changes) => history.replaceState(null, "", linkWith(changes));

export function go(link) {
  location.hash = link;
}
