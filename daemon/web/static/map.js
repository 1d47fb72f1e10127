// Stations on a grid of latitude and longitude. It needs no tiles, and never draws more markers than fit.

import { byId, fill, paint, svg } from "./dom.js";

const APART = 25,
  MARGIN = 42; // pixels
const KM_PER_DEGREE = 111.2,
  CLOSEST = 2e5; // pixels per degree
const MOST_LABELS = 60,
  LABEL_LETTERS = 18;
const element = byId("map");

let all = [],
  listed = [],
  describe,
  middle,
  squeeze;
let view = null; // {x, y, scale}, once the user has moved it
let current, drag;

/** `all` fix the frame, and `listed` are drawn, the first on top. */
export function showMap(everyone, chosen, marker) {
  const placed = (stations) => stations.filter((each) => each.latitude !== null);
  [all, listed, describe] = [placed(everyone), placed(chosen), marker];
  // Longitudes count from the network's middle, so that one across the date line stays together.
  const total = (part) => all.reduce((sum, each) => sum + part(each), 0),
    radians = Math.PI / 180;
  middle =
    Math.atan2(
      total((each) => Math.sin(each.longitude * radians)),
      total((each) => Math.cos(each.longitude * radians)),
    ) / radians;
  squeeze = Math.max(Math.cos((radians * total((each) => each.latitude)) / all.length), 0.1);
  for (const each of all) [each.x, each.y] = [wrapped(each.longitude - middle) * squeeze, -each.latitude];
  draw();
}

const wrapped = (degrees) => ((degrees + 540) % 360) - 180;

function framing(stations) {
  const span = (key) =>
    stations.reduce(
      ([low, high], each) => [Math.min(low, each[key]), Math.max(high, each[key])],
      [Infinity, -Infinity],
    );
  const [[west, east], [north, south]] = [span("x"), span("y")];
  const scale = Math.min(
    (element.clientWidth - 2 * MARGIN) / (east - west),
    (element.clientHeight - 2 * MARGIN) / (south - north),
  );
  return {
    x: (west + east) / 2,
    y: (north + south) / 2,
    scale: Number.isFinite(scale) ? Math.min(scale, CLOSEST) : 2000,
  };
}

function draw() {
  const { clientWidth: width, clientHeight: height } = element;
  if (!all.length || width <= 2 * MARGIN) return;
  const { x, y, scale } = (current = view ?? framing(all));
  const frame = {
    width,
    height,
    scale,
    across: (at) => width / 2 + (at - x) * scale,
    down: (at) => height / 2 + (at - y) * scale,
  };
  const groups = gather(frame).map((group) => ({ ...group, ...describe(group.members) }));
  fill(
    element,
    grid(frame),
    ruler(frame),
    groups.length <= MOST_LABELS && labels(groups, frame),
    groups.reverse().map(mark),
  );
}

/** Each station joins the first marker that it would touch. */
function gather({ width, height, across, down }) {
  const cells = new Map(),
    groups = [],
    cell = (x, y) => 1000 * Math.floor(x / APART) + Math.floor(y / APART);
  for (const station of listed) {
    const x = across(station.x),
      y = down(station.y);
    if (x < 0 || x > width || y < 0 || y > height) continue;
    const near = cells.get(cell(x, y))?.find((group) => Math.hypot(group.x - x, group.y - y) < APART);
    if (near) near.members.push(station);
    else {
      const group = { x, y, members: [station] };
      groups.push(group);
      for (const step of [-1001, -1000, -999, -1, 0, 1, 999, 1000, 1001]) {
        cells.set(cell(x, y) + step, [...(cells.get(cell(x, y) + step) ?? []), group]);
      }
    }
  }
  return groups;
}

function mark({ x, y, members, warned, doubted, colour, text, href, title }) {
  const shape = (kind, shift) =>
    warned
      ? svg("path", { class: kind, d: `M${shift} ${shift - 15}l14 24h-28z` })
      : svg("circle", { class: kind, cx: shift, cy: shift, r: 10 });
  const splits =
    members.length > 1 &&
    current.scale < CLOSEST &&
    members.some((each) => each.x !== members[0].x || each.y !== members[0].y);
  const onclick = (event) => {
    if (drag?.moved || splits) event.preventDefault();
    if (drag?.moved || !splits) return;
    const closer = framing(members);
    move({ ...closer, scale: Math.min(closer.scale, 4 * current.scale) });
  };
  return svg(
    "a",
    { href, onclick, tabindex: -1, class: doubted ? "marker doubted" : "marker", ...paint(colour) },
    svg("title", null, title),
    svg(
      "g",
      { transform: `translate(${x} ${y})` },
      members.length > 1 && shape("behind", 3),
      shape("", 0),
      svg("text", { y: warned ? 5.5 : 4 }, text),
    ),
  );
}

/** Beside each marker, on the first side where the name covers nothing. */
function labels(groups, { width }) {
  const taken = groups.map(({ x, y }) => [x - 12, y - 12, x + 12, y + 10]);
  taken.push([width - 50, 0, width, 120]); // the buttons
  return groups.map(({ x, y, label }) => {
    if (!label) return null;
    const letters = [...label],
      text = letters.length > LABEL_LETTERS ? `${letters.slice(0, LABEL_LETTERS - 1).join("")}…` : label;
    const length = [...text].reduce((sum, letter) => sum + (letter > "\u2e80" ? 11 : 6.4), 0);
    const corners = [
      [x + 15, y - 6],
      [x - 15 - length, y - 6],
      [x - length / 2, y + 12],
      [x - length / 2, y - 28],
    ];
    const box = corners
      .map(([left, top]) => [left, top, left + length, top + 12])
      .find(
        (own) =>
          own[0] > 0 &&
          own[2] < width &&
          !taken.some((other) => own[0] < other[2] && own[2] > other[0] && own[1] < other[3] && own[3] > other[1]),
      );
    return box && taken.push(box) && svg("text", { class: "label", x: (box[0] + box[2]) / 2, y: box[3] - 2 }, text);
  });
}

/** The smallest of 1, 2, 5, 10, 20 and so on that reaches `least`. */
function round(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((each) => each * power >= least);
}

function grid({ width, height, scale, across, down }) {
  const lines = (centre, pixels, perDegree) => {
    const step = round(80 / perDegree),
      reach = pixels / perDegree / 2,
      first = Math.ceil((centre - reach) / step);
    return Array.from({ length: Math.floor((centre + reach) / step) - first + 1 }, (_, at) => (first + at) * step);
  };
  const degrees = (value, sides) => `${Number(Math.abs(value).toFixed(5))}°${sides[Number(value < 0)]}`;
  return svg(
    "g",
    { class: "grid" },
    lines(middle + current.x / squeeze, width, scale * squeeze).map((longitude) => {
      const x = across((longitude - middle) * squeeze);
      return [
        svg("path", { d: `M${x} 0V${height}` }),
        x < width - 50 && svg("text", { x: x + 4, y: height - 5 }, degrees(wrapped(longitude), "EW")),
      ];
    }),
    lines(-current.y, height, scale)
      .filter((latitude) => Math.abs(latitude) <= 90)
      .map((latitude) => {
        const y = down(-latitude);
        return [
          svg("path", { d: `M0 ${y}H${width}` }),
          y > 45 && y < height - 18 && svg("text", { x: 4, y: y - 4 }, degrees(latitude, "NS")),
        ];
      }),
  );
}

/** True from north to south, and from east to west at the network's mean latitude. */
function ruler({ scale }) {
  const km = round((40 / scale) * KM_PER_DEGREE);
  return svg(
    "g",
    { class: "ruler" },
    svg("path", { d: `M12 22v4h${(km / KM_PER_DEGREE) * scale}v-4` }),
    svg("text", { x: 12, y: 17 }, `${Number(km.toPrecision(1))} km`),
  );
}

function move(to) {
  view = to;
  draw();
}

const zoom = (factor) => move({ ...current, scale: Math.max(Math.min(current.scale * factor, CLOSEST), 0.5) });
byId("zoom-in").onclick = () => zoom(2);
byId("zoom-out").onclick = () => zoom(0.5);
byId("zoom-all").onclick = () => move(null);
element.ondragstart = () => false;
element.onpointerdown = ({ clientX, clientY }) => (drag = { clientX, clientY, from: current, moved: false });
element.onpointermove = (event) => {
  if (!drag || !event.buttons) return;
  const [right, down] = [event.clientX - drag.clientX, event.clientY - drag.clientY],
    { x, y, scale } = drag.from;
  if (!(drag.moved ||= Math.hypot(right, down) > 6)) return;
  element.setPointerCapture(event.pointerId);
  move({ x: x - right / scale, y: y - down / scale, scale });
};
addEventListener("resize", draw);
