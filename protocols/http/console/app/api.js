// Calls to the REST API, and the login that they carry.

import { here, queryText } from "./address.js";

const TOKEN = "triwire.token";
const WORKING_DAY_MS = 8 * 3600 * 1000;

/** Tells of a `login` (or logout), and of a call that was `refused` for want of one. */
export const events = new EventTarget();

/** A refusal. `field` names the value at fault, where there is one. */
export class Problem extends Error {
  constructor({ detail, field = null, status = 0 }) {
    super(detail);
    this.field = field;
    this.status = status;
  }
}

/** A path is a word, or a list of words and names: `["queues", name, "purge"]`. */
export const api = {
  get: (path, query, signal) => json("GET", path, { query, signal }),
  put: (path, body) => json("PUT", path, { body }),
  post: (path, body = {}, signal) => json("POST", path, { body, signal }),
  delete: (path, query) => json("DELETE", path, { query }),
};

/** PUT would change what exists already, which someone who asks for a new one does not mean. */
export async function create(collection, name, fields) {
  const { items } = await api.get(collection, { search: name, limit: 10_000 });
  if (items.some((item) => item.name === name)) {
    throw new Problem({ detail: "That name is taken.", field: "name" });
  }
  return api.put([collection, name].flat(), fields);
}

/** Resolves once a stream of JSON lines has begun, to an iterator over batches of them. */
export async function stream(path, query, signal) {
  const response = await request("GET", path, { query, signal });
  return batches(response.body.pipeThrough(new TextDecoderStream()).getReader());
}

/** Trades a password for a token, so that the password is not kept. */
export async function logIn(user, password) {
  const bytes = new TextEncoder().encode(`${user}:${password}`);
  const authorization = `Basic ${btoa(String.fromCharCode(...bytes))}`;
  const ask = (body) => json("POST", "tokens", { body, authorization });
  const { token } = await ask({ lifetime_ms: WORKING_DAY_MS }).catch((problem) => {
    if (problem.field !== "lifetime_ms") throw problem;
    return ask({}); // this broker allows only shorter ones
  });
  localStorage.setItem(TOKEN, token);
  events.dispatchEvent(new Event("login"));
}

export function logOut() {
  localStorage.removeItem(TOKEN);
  events.dispatchEvent(new Event("login"));
}

export const hasToken = () => localStorage.getItem(TOKEN) !== null;

// A login or logout in another tab holds here too.
addEventListener("storage", ({ key }) => key === TOKEN && events.dispatchEvent(new Event("login")));

async function json(method, path, options) {
  const response = await request(method, path, options);
  return response.status === 204 ? null : response.json();
}

async function request(method, path, { query, body, signal, authorization }) {
  const token = localStorage.getItem(TOKEN);
  // X-Requested-With keeps the browser's own password dialog away.
  const headers = { "X-Requested-With": "console", "Content-Type": "application/json" };
  if (authorization || token) headers.Authorization = authorization ?? `Bearer ${token}`;
  const parameters = queryText({ namespace: here().query.get("namespace"), ...query });
  const url = `v1/${[path].flat().map(segment).join("/")}${parameters}`;
  const response = await fetch(url, { method, headers, signal, body: JSON.stringify(body) }).catch(
    () => Promise.reject(new Problem({ detail: "The broker cannot be reached." })),
  );
  if (response.ok) return response;
  if (response.status === 401 && !authorization && token === localStorage.getItem(TOKEN)) {
    localStorage.removeItem(TOKEN); // each further use would count as a failed login
    events.dispatchEvent(new Event("refused"));
  }
  const { status } = response;
  const fromProxy = { status, detail: `The answer was HTTP ${status}.` };
  throw new Problem({ ...fromProxy, ...(await response.json().catch(() => ({}))) });
}

/** A browser resolves `.` and `..` even when escaped, and so would act on something else. */
function segment(name) {
  if (name === "." || name === "..") {
    throw new Problem({ detail: `A browser cannot address the name “${name}”.`, field: "name" });
  }
  return encodeURIComponent(name);
}

async function* batches(reader) {
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop();
    yield lines.filter(Boolean).map((line) => JSON.parse(line));
  }
}
