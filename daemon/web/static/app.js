// Chooses the view from the address, and keeps it up to date.

import { byId, fill, html, keepingFocus } from "./dom.js";
import { Clock, tag } from "./words.js";

const EVERY_MS = { wall: 15_000, feed: 2_000, lost: 5_000 };
const PATIENCE_MS = 20_000;

let timer,
  shown,
  answeredAt,
  latest = 0;

async function refresh() {
  clearTimeout(timer);
  const query = /^#(name|id)=/.test(location.hash) && location.hash.slice(1);
  const mine = ++latest;
  let wait = EVERY_MS.lost;
  try {
    // Against the origin, because fetch refuses an address that holds a password.
    const url = new URL(query ? `api/v1/station?${query}` : "api/v1/network", location.origin + location.pathname);
    const asked = fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const [response, view] = await Promise.all([asked, import(query ? "./station.js" : "./overview.js")]);
    const text = await response.text();
    if (mine !== latest) return;
    if (query && [400, 404].includes(response.status)) showMissing();
    else if (response.ok) wait = EVERY_MS[show(view, query, text)];
    else throw new Error(JSON.parse(text).error);
    showLost(null);
  } catch (error) {
    if (mine !== latest) return;
    showLost(error);
  }
  timer = setTimeout(() => document.hidden || refresh(), wait);
}

function show(view, query, text) {
  const data = JSON.parse(text),
    clock = new Clock(data);
  const content = text.replace(data.now, data.now?.slice(0, 16)); // the same within a minute, unless there is news
  answeredAt = data.now && clock.full(clock.now);
  if (content !== shown) {
    fill(
      byId("clock"),
      data.clock === "feed" && tag("Replay"),
      html("b", null, answeredAt ?? "No reading yet"),
      html("span", null, clock.zone),
    );
    fill(byId("problems"), html("b", null, "The daemon reports: "), data.problems.join("; ")).hidden =
      !data.problems.length;
    fill(
      byId("method"),
      data.rules &&
        `Each number on a colour is one pollutant's sub-index (${data.rules.index}), not the overall index. Days run in standard time.`,
    );
    document.title = query ? `${data.station} · aircast` : "aircast";
    turnTo(query ? "station" : "overview");
    keepingFocus(() => view.show(data, clock));
    shown = content;
  }
  return data.clock;
}

function showMissing() {
  shown = null;
  turnTo("station");
  fill(
    byId("station"),
    html("p", { class: "banner" }, "There is no such station. ", html("a", { href: "#" }, "Show the network")),
  );
}

function showLost(error) {
  const since = answeredAt
    ? `This is how things stood at ${answeredAt}; forecasts and all-clears may have expired since. `
    : "";
  fill(byId("lost"), error && [html("b", null, "No answer from the daemon. "), since, `(${error.message})`]).hidden =
    !error;
  document.body.classList.toggle("lost", Boolean(error));
}

function turnTo(view) {
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== view;
}

addEventListener("hashchange", () => refresh().then(() => scrollTo(0, 0)));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
// The other view loads straight afterwards, since a browser never retries an import that failed during an outage.
refresh().then(() => Promise.all([import("./overview.js"), import("./station.js")]));
