// Calls to the REST API, and the login that they carry.

import { queryText } from "./address.js";

const TOKEN = "triwire.token";
const ABOUT_NAME = /^the \w+ name |^(queue|group) .* (exists|is a)|reserved$/;
const WORKING_DAY_MS = 8 * 3600 * 1000;

/** Tells of a `login` or logout, a call `refused` for want of one, and a change of one's `rights`. */
export const events = new EventTarget();

let namespace = null; // the one on show: a user's home, which is the default, may change meanwhile
let suspension = null;

export const useNamespace = (name) => (namespace = name);

/** Holds back every call but a login, until the function that it returns is called. */
export function suspend() {
  const { promise, resolve } = Promise.withResolvers();
  suspension = promise;
  return resolve;
}

/** A refusal. `field` names the value at fault, where there is one. */
export class Problem extends Error {
  constructor({ detail, field = null, status = 0, destinations = [] }) {
    super(detail);
    this.field = field;
    this.status = status;
    this.destinations = destinations;
  }
}

/** A path is a word, or a list of words and names: `["queues", name, "purge"]`. */
export const api = {
  get: (path, query, signal) => json("GET", path, { query, signal }),
  put: (path, body) => json("PUT", path, { body }),
  post: (path, body = {}, signal) => json("POST", path, { body, signal }),
  delete: (path, query) => json("DELETE", path, { query }),
  edit,
};

/** A plain PUT would change what exists, which someone who asks for a new one does not mean. */
export function create(collection, name, fields) {
  const options = { body: fields, conditions: { "If-None-Match": "*" } };
  return json("PUT", [collection, name].flat(), options).catch((problem) => {
    if (problem.status === 412) throw new Problem({ detail: "That name is taken.", field: "name" });
    if (problem.field || !ABOUT_NAME.test(problem.message)) throw problem;
    throw new Problem({ detail: problem.message, field: "name" });
  });
}

/** Reads something's `values`. Its `save` is refused once anyone else has changed or deleted it. */
async function edit(path) {
  const response = await request("GET", path, {});
  const conditions = { "If-Match": response.headers.get("ETag") ?? "*" };
  const save = (body) =>
    json("PUT", path, { body, conditions }).catch((problem) => {
      throw problem.status === 412 ? outdated(problem.message.includes("does not exist")) : problem;
    });
  return { values: await response.json(), save };
}

/** The refusal of a form that was opened before someone else's change. */
export function outdated(deleted) {
  const detail = deleted
    ? "Nothing was saved: it has been deleted since you opened this."
    : "Nothing was saved: it has been changed since you opened this. Cancel, and look again.";
  return new Problem({ detail, status: 412 });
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
  keep(token, user);
}

/** Logs in with a token from elsewhere, such as an identity provider's. */
export async function logInWithToken(token) {
  const { user } = await json("GET", "whoami", { authorization: `Bearer ${token}` });
  keep(token, user);
}

function keep(token, user) {
  localStorage.setItem(TOKEN, token);
  events.dispatchEvent(new CustomEvent("login", { detail: user }));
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

async function request(method, path, { query, body, signal, authorization, conditions }) {
  if (!authorization) await suspension;
  const token = localStorage.getItem(TOKEN);
  // X-Requested-With keeps the browser's own password dialog away.
  const headers = { "X-Requested-With": "console", "Content-Type": "application/json" };
  Object.assign(headers, conditions);
  if (authorization || token) headers.Authorization = authorization ?? `Bearer ${token}`;
  const parameters = queryText({ namespace, ...query });
  const url = `v1/${[path].flat().map(segment).join("/")}${parameters}`;
  const response = await fetch(url, { method, headers, signal, body: JSON.stringify(body) }).catch(
    () => Promise.reject(new Problem({ detail: "The broker cannot be reached." })),
  );
  if (response.ok) return response;
  const { status } = response;
  if (status === 401 && !authorization && token === localStorage.getItem(TOKEN)) {
    localStorage.removeItem(TOKEN); // each further use would count as a failed login
    const why = token ? "Your login has expired or was ended." : "This broker now needs a login.";
    events.dispatchEvent(new CustomEvent("refused", { detail: why }));
    throw new Problem({ status, detail: token ? `${why} Nothing was done; try again.` : why });
  }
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
