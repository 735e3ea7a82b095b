// Views describe elements with h(), and render() changes only what differs from
// the last description. Focus, scrolling and selected text so survive an update.
// A string only ever becomes a text node, never markup.

const svgTags = new Set(["svg", "path"]);

/**
 * Describes an element, as in h("a.button", { href }, "Open").
 *
 * Props are attributes, except for:
 *   key       identifies the element among its siblings
 *   style     an object of CSS properties
 *   value     a field's text; leave it out to let the field keep its own
 *   onEVENT   a handler
 *   drawn     called with the element after each render
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const props = isProps(children[0]) ? { ...children.shift() } : {};
  if (classes.length) props.class = [...classes, props.class].filter(Boolean).join(" ");
  return new Description(tag, props, normalize(children));
}

class Description {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

const isProps = (value) => value?.constructor === Object;

// What is left out keeps its place, so that its siblings keep their elements.
function normalize(children) {
  return children.flat(Infinity).map((child) => {
    if (child instanceof Description) return child;
    return child === null || child === undefined || child === false ? "" : String(child);
  });
}

const shown = new WeakMap();
const afterRender = [];

export function render(container, ...children) {
  patchChildren(container, normalize(children));
  for (const callback of afterRender.splice(0)) callback();
}

function identity(description, position) {
  if (!(description instanceof Description)) return `text ${position}`;
  const { key, class: classes } = description.props;
  return `${description.tag} ${key === undefined ? `${position} ${classes?.split(" ")[0]}` : `key ${key}`}`;
}

function patchChildren(parent, descriptions) {
  const old = new Map([...parent.childNodes].map((node) => [shown.get(node)?.identity, node]));
  const nodes = descriptions.map((description, position) => {
    const id = identity(description, position);
    const node = old.get(id) ?? create(description);
    old.delete(id);
    patch(node, description, id);
    return node;
  });
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create({ tag }) {
  if (!tag) return document.createTextNode("");
  return svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

function patch(node, description, id) {
  const before = shown.get(node)?.description;
  shown.set(node, { description, identity: id });
  if (before === description) return;
  if (typeof description === "string") {
    node.data = description;
    return;
  }
  const { props } = description;
  patchChildren(node, description.children);
  for (const name of Object.keys({ ...before?.props, ...props })) setProp(node, name, props[name], before?.props[name]);
}

function setProp(element, name, value, before) {
  if (name === "drawn") {
    if (value) afterRender.push(() => value(element));
  } else if (name === "value") {
    if (element.value !== String(value ?? "")) element.value = value ?? "";
  } else if (name === "style") {
    // The Content-Security-Policy forbids the attribute, but not its object model.
    for (const property of Object.keys({ ...before, ...value })) element.style.setProperty(property, value?.[property] ?? "");
  } else if (name.startsWith("on")) {
    element[name] = value;
  } else if (name !== "key" && value !== before) {
    setAttribute(element, name, value);
  }
}

function setAttribute(element, name, value) {
  const isFlag = typeof value === "boolean" && !name.startsWith("aria-");
  if (value === undefined || value === null || (isFlag && !value)) element.removeAttribute(name);
  else element.setAttribute(name, isFlag ? "" : value);
}
