// The address after `#`, such as `#/queues/orders/messages?namespace=shop`: all that a link needs.

export function here() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  return { path: path.split("/").filter(Boolean).map(decode), query: new URLSearchParams(query) };
}

/** The address of a page, in the present namespace unless `query` names another. */
export function address(path, query = {}) {
  const text = queryText({ namespace: here().query.get("namespace"), ...query });
  return `#/${path.map(encodeURIComponent).join("/")}${text}`;
}

export function go(path, query) {
  location.hash = address(path, query);
}

/** Records a search or a position in the address, without a new page or a step in the history. */
export function remember(changes) {
  const { path, query } = here();
  history.replaceState(null, "", address(path, { ...Object.fromEntries(query), ...changes }));
}

/** The names that `path` gives to a pattern like `queues/:queue/:tab?`, or null. */
export function matchPath(pattern, path) {
  const parts = pattern.split("/").filter(Boolean);
  const names = {};
  const fits = (part, at) => {
    if (!part.startsWith(":")) return part === path[at];
    names[part.replace(/[:?]/g, "")] = path[at];
    return at < path.length || part.endsWith("?");
  };
  return path.length <= parts.length && parts.every(fits) ? names : null;
}

/** Empty values are left out, and a list is repeated. */
export function queryText(values) {
  const pairs = Object.entries(values)
    .flatMap(([name, value]) => [value].flat().map((each) => [name, each]))
    .filter(([, value]) => value !== null && value !== undefined && value !== "");
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // typed by hand, with a bare %
  }
}
