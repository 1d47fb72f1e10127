// Building elements. A string only ever becomes a text node, so no name can turn into markup.

export const byId = (id) => document.getElementById(id);

export const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** A table's row of column titles, after a `corner` cell if there is one. */
export function tableHead(titles, corner) {
  const cells = titles.map((title) => html("th", { scope: "col" }, title));
  return html("thead", null, html("tr", null, corner, cells));
}

/** Redraws, and gives the keyboard's focus back to the element that has the same `data-key`. */
export function keepingFocus(draw) {
  const key = document.activeElement?.dataset?.key;
  draw();
  if (key)
    [...document.querySelectorAll("[data-key]")]
      .find((each) => each.dataset.key === key)
      ?.focus({ preventScroll: true });
}

/** Sets a category's colour, and black or white for the text on it. */
export function paint(colour) {
  if (!colour) return {};
  const [red, green, blue] = [1, 3, 5].map((at) => (parseInt(colour.slice(at, at + 2), 16) / 255) ** 2.2);
  return { "--paint": colour, "--on-paint": 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.25 ? "#000" : "#fff" };
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  return fill(element, children);
}
