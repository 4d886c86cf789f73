// Builds elements and updates them in place. A string is only ever text here, never markup.

const SVG = "http://www.w3.org/2000/svg";
const HANDLERS = ["onclick", "onchange"]; // those that an element in a patched region may have

let lastId = 0;

export const uniqueId = () => `id-${++lastId}`;

/** `h("td.number", {title: "…"}, "12")`. Null and false leave out an attribute or a child. */
export function h(selector, attributes = {}, ...children) {
  return build((tag) => document.createElement(tag), selector, attributes, children);
}

export function svg(selector, attributes = {}, ...children) {
  return build((tag) => document.createElementNS(SVG, tag), selector, attributes, children);
}

/**
 * Makes the children of `parent` look like these, keeping the nodes that it has, and with them the
 * reader's focus, selection and scrolling. Nodes pair up by `data-key`, or else by position.
 */
export function patch(parent, ...children) {
  const focused = document.activeElement;
  reconcile(parent, nodes(children));
  if (focused?.isConnected && focused !== document.activeElement) {
    focused.focus({ preventScroll: true }); // its row has moved
  }
}

function build(create, selector, attributes, children) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...nodes(children));
  return element;
}

const isShown = (value) => value !== null && value !== undefined && value !== false;

/** A child that is left out still takes a place, so that its siblings keep theirs. */
function nodes(children) {
  const text = (child) => document.createTextNode(isShown(child) ? child : "");
  return children.flat(Infinity).map((child) => (child instanceof Node ? child : text(child)));
}

function reconcile(parent, wanted) {
  const identity = (node, index) => `${node.nodeName} ${node.dataset?.key ?? index}`;
  const present = new Map([...parent.childNodes].map((node, at) => [identity(node, at), node]));
  const kept = wanted.map((node, at) => {
    const twin = present.get(identity(node, at));
    present.delete(identity(node, at));
    return twin ? imitate(twin, node) : node;
  });
  const staying = new Set(kept);
  for (const node of [...parent.childNodes]) if (!staying.has(node)) node.remove();
  kept.forEach((node, at) => {
    if (parent.childNodes[at] !== node) parent.insertBefore(node, parent.childNodes[at] ?? null);
  });
}

function imitate(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  for (const handler of HANDLERS) node[handler] = model[handler];
  reconcile(node, [...model.childNodes]);
  return node;
}
