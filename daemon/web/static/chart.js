// The hourly chart, drawn by uPlot. Each hour's value stands at the start of that hour.

import uPlot from "./uPlot.esm.js";
import { fill, html } from "./dom.js";
import { HOUR, STATISTICS, UNIT, name, number, seconds } from "./words.js";

const INK = "#16232e",
  FAINT = "#566573",
  RULE = "#e3e8ed",
  BLUE = "#0b66b3",
  BAND = "#0b66b326",
  RUN = "#a35a00",
  LIMIT = "#b3261e";
const FONT = "12px Inter, system-ui, sans-serif";
const LONGEST_H = 30 * 24; // under a wrong clock, the forecast can lie years from now
const plots = new Map(); // by the element that holds each

const sizes = new ResizeObserver((entries) => {
  for (const {
    target,
    contentRect: { width, height },
  } of entries)
    if (width) plots.get(target)?.setSize({ width, height });
});

export function dropCharts() {
  sizes.disconnect();
  plots.forEach((plot) => plot.destroy());
  plots.clear();
}

export function chart({ observations, forecast, model_run: run, state }, thresholds, clock, title) {
  const first = seconds(observations.start);
  const place = (source) => (seconds(source.start) - first) / HOUR;
  const ends = [observations, forecast, run].filter(Boolean).map((each) => place(each) + each.value.length);
  const length = Math.min(Math.max(observations.value.length + 24, ...ends), LONGEST_H);
  const times = Array.from({ length }, (_, at) => first + at * HOUR);
  const column = (source, key) => times.map((_, at) => source?.[key][at - place(source)] ?? null);
  const [observed, unused, value, low, high, raw] = [
    [observations, "value"],
    [observations, "unused"],
    [forecast, "value"],
    [forecast, "q10"],
    [forecast, "q90"],
    [run, "value"],
  ].map((each) => column(...each));

  const usable = [observed, value, high, raw].flat().filter((each) => each !== null);
  const [bottom, top] = [Math.min(0, ...usable), 1.1 * Math.max(10, thresholds[0]?.above ?? 0, ...usable)];
  const pinned = unused.map((each) => (each === null ? null : Math.max(bottom, Math.min(each, top)))); // a 9999 must not flatten the rest
  const starts = midnights(times, clock);
  const visible = thresholds.filter((each) => each.above < top);

  const holder = html("div", {
    class: "plot",
    role: "img",
    "aria-label": `${title} by the hour: observations and the forecast`,
  });
  const hint = html("span", { class: "faint" }, "Point at an hour to read its values."),
    readout = html("p", { class: "readout" }, hint);
  const axis = { stroke: FAINT, font: FONT, grid: { stroke: RULE, width: 1 }, ticks: { show: false } };
  const line = (stroke, width, more) => ({ stroke, width, points: { show: false }, ...more });
  const told = (at) => [
    html("b", null, clock.short(times[at])),
    observed[at] !== null && ` · observed ${number(observed[at])}`,
    unused[at] !== null && ` · not used: ${unused[at]}`,
    value[at] !== null && ` · forecast ${number(value[at])} (${number(low[at])}–${number(high[at])})`,
    raw[at] !== null && ` · raw run ${number(raw[at])}`,
  ];
  plots.set(
    holder,
    new uPlot(
      {
        width: 300,
        height: 260,
        padding: [8, 12, 0, 0],
        legend: { show: false },
        cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
        scales: { x: { time: false }, y: { range: () => [bottom, top] } },
        axes: [
          { ...axis, size: 28, splits: () => starts, values: () => [] },
          { ...axis, size: 40 },
        ],
        series: [
          {},
          line(BAND, 0),
          line(BAND, 0),
          line(RUN, 1.5, { dash: [7, 5] }),
          line(state === "expired" ? FAINT : BLUE, 2.5),
          line(INK, 1, { points: { show: true, size: 4, fill: INK } }),
          line(LIMIT, 0, { paths: () => null, points: { show: true, size: 8, width: 1.5, fill: "#fff" } }),
        ],
        bands: [{ series: [1, 2], fill: BAND }],
        hooks: {
          draw: [(plot) => annotate(plot, visible, starts, clock)],
          setCursor: [(plot) => fill(readout, plot.cursor.idx == null ? hint : told(plot.cursor.idx))],
        },
      },
      [times, high, low, raw, value, observed, pinned],
      holder,
    ),
  );
  sizes.observe(holder);

  const key = (kind, text) => html("li", null, html("span", { class: `key ${kind}` }), html("span", null, text));
  return html(
    "figure",
    null,
    readout,
    holder,
    html(
      "ul",
      { class: "legend" },
      key("observed", "Observed"),
      unused.some((each) => each !== null) && key("unused", "Flagged, not used"),
      forecast && [key("forecast", state === "expired" ? "Expired forecast" : "Forecast"), key("band", "80 % range")],
      run && key("run", "Raw model run"),
      visible.map((each) =>
        key("limit", [name(each.threshold), `: ${STATISTICS[each.statistic]} ${each.above} ${UNIT}`]),
      ),
    ),
  );
}

/** In a half-hour zone they lie within an hour. */
function midnights(times, clock) {
  const days = times.map((time) => clock.local(time));
  return times.flatMap((time, at) =>
    at && days[at].getUTCDate() !== days[at - 1].getUTCDate() ? time - 60 * days[at].getUTCMinutes() : [],
  );
}

function annotate(plot, thresholds, starts, clock) {
  const {
      ctx,
      bbox: { left, top, width, height },
    } = plot,
    ratio = uPlot.pxRatio;
  const rule = (colour, dash, from, to) => {
    Object.assign(ctx, { strokeStyle: colour, fillStyle: colour, lineWidth: ratio }).setLineDash(
      dash.map((each) => each * ratio),
    );
    ctx.stroke(new Path2D(`M${from}L${to}`));
  };
  ctx.save();
  Object.assign(ctx, { font: FONT.replace("12", 12 * ratio), textAlign: "right", textBaseline: "bottom" });
  for (const { above } of thresholds) {
    const y = plot.valToPos(above, "y", true);
    rule(LIMIT, [2, 3], [left, y], [left + width, y]);
    const label = [above, left + width - 2 * ratio, y - ratio];
    Object.assign(ctx, { strokeStyle: "#fff", lineWidth: 3 * ratio, lineJoin: "round" }).setLineDash([]);
    ctx.strokeText(...label);
    ctx.fillText(...label);
  }
  const x = Math.min(plot.valToPos(clock.now, "x", true), left + width);
  rule(FAINT, [], [x, top], [x, top + height]);
  ctx.fillText("now", x - 4 * ratio, top + 13 * ratio);
  ctx.textAlign = "center";
  for (const noon of [starts[0] - 24 * HOUR, ...starts].map((start) => start + 12 * HOUR)) {
    const at = plot.valToPos(noon, "x", true),
      text = clock.weekday(noon);
    if (at >= left && at <= left + width)
      ctx.fillText(plot.width < 520 ? text.slice(0, 3) : text, at, top + height + 20 * ratio);
  }
  ctx.restore();
}
