// Screens describe elements with `h`, and the document is changed only where it differs. So focus,
// selection and clicks survive. Text only ever becomes a text node, so no name can become markup.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = ["value", "checked"];
const LONGEST_PRESS = 1000;

class Sketch {
  constructor(tag, attributes, children) {
    Object.assign(this, { tag, attributes, children });
  }
}

// Besides attributes and `on…` handlers there are `key`, which names an element among its siblings,
// and `after`, which is given the element after each redraw.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const names = [...classes, attributes.class].filter(Boolean).join(" ");
  return new Sketch(tag, { ...attributes, class: names || null }, children);
}

// A child that is left out keeps its place, so its siblings are not mistaken for one another.
function keyed(children, path = "") {
  return children.flatMap((child, index) => {
    if (Array.isArray(child)) return keyed(child, `${path}${index}.`);
    if (child == null || child === false || child === "") return [];
    if (!(child instanceof Sketch)) return [[`${path}${index}`, String(child)]];
    return [[`${path}${child.attributes.key ?? index} ${child.tag}`, child]];
  });
}

function create(sketch, parent) {
  if (typeof sketch === "string") return document.createTextNode(sketch);
  const namespace = sketch.tag === "svg" ? SVG : parent.namespaceURI;
  return document.createElementNS(namespace, sketch.tag);
}

function setAttribute(element, name, value) {
  if (name.startsWith("on")) element[name] = value ? (event) => (value(event), redraw()) : null;
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}

function update(element, { attributes: { key, after, ...attributes }, children }, hooks) {
  const old = element.drawn ?? {};
  for (const name of Object.keys({ ...old, ...attributes })) {
    if (attributes[name] !== old[name] && !PROPERTIES.includes(name))
      setAttribute(element, name, attributes[name]);
  }
  element.drawn = attributes;
  patch(element, children, hooks);
  for (const name of PROPERTIES) {
    if (name in attributes && element[name] !== attributes[name]) element[name] = attributes[name];
  }
  if (after) hooks.push(() => after(element));
}

function patch(parent, children, hooks) {
  const old = new Map([...parent.childNodes].map((node) => [node.key, node]));
  const nodes = keyed(children).map(([key, sketch]) => {
    const node = Object.assign(old.get(key) ?? create(sketch, parent), { key });
    old.delete(key);
    if (typeof sketch !== "string") update(node, sketch, hooks);
    else if (node.data !== sketch) node.data = sketch;
    return node;
  });
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let place = parent.firstChild;
  for (const node of nodes) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

let mounted;
let isDue = false;
let pressedAt = -Infinity;

function draw() {
  isDue = false;
  // What is being clicked must not move from under the pointer.
  if (performance.now() - pressedAt < LONGEST_PRESS) return;
  const [focused, hooks] = [document.activeElement, []];
  patch(mounted.root, [mounted.describe()], hooks);
  if (document.activeElement === document.body && focused !== document.body) {
    const heir = focused.isConnected ? focused : document.querySelector("dialog[open], main");
    heir?.focus({ preventScroll: true });
  }
  hooks.forEach((hook) => hook());
}

export function redraw() {
  if (!isDue) setTimeout(draw);
  isDue = true;
}

export function mount(root, describe) {
  mounted = { root, describe };
  addEventListener("pointerdown", () => (pressedAt = performance.now()));
  for (const type of ["pointerup", "pointercancel", "change"])
    addEventListener(type, () => ((pressedAt = -Infinity), redraw()));
  redraw();
}
