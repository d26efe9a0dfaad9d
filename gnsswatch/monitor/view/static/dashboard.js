// All text from the monitor goes in through textContent, so none of it can become markup.
"use strict";

const STATUS_EVERY_MS = 500;
const FIGURES_EVERY_MS = 1000;
const PATIENCE_MS = 3000;
const UNKNOWN_COLOUR = "#7b8494";

const byId = (id) => document.getElementById(id);
let last = null;
let answeredAt = new Date();

function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text; // a selection survives
}

function tableRow(className, cells, firstTag = "td") {
  const row = document.createElement("tr");
  row.className = className;
  cells.forEach((text, index) => {
    row.appendChild(document.createElement(index ? "td" : firstTag)).textContent = text;
  });
  return row;
}

function showState(state, colour, evidence, notice) {
  setText("state", state[0].toUpperCase() + state.slice(1));
  setText("evidence", evidence);
  setText("notice", notice ?? "");
  byId("banner").style.background = colour;
  byId("notice").hidden = !notice;
  document.body.classList.toggle("stale", Boolean(notice));
  document.title = `${notice ? "(stale) " : ""}${state} - gnsswatch`;
}

function showEvents({ events, event_count: count }) {
  const cut = count > events.length ? ` The latest ${events.length} of ${count}; events.jsonl has them all.` : "";
  setText("event-count", count ? `Newest first.${cut}` : "None yet.");
  const rows = events.map(({ utc, t_s, kind, prns, evidence }) =>
    tableRow(kind.split(" ")[0], [utc, t_s.toFixed(2), kind, prns.join(", "), evidence]),
  );
  byId("events").replaceChildren(...rows);
}

function showStatus(status) {
  showState(status.state, status.colour, status.evidence, status.notice);
  setText("source", `${status.source} · ${status.run_time}`);
  const rows = status.facts.map((fact) => tableRow(fact.is_trouble ? "trouble" : "", [fact.name, fact.text], "th"));
  byId("facts").replaceChildren(...rows);
  if (JSON.stringify(status.events) !== JSON.stringify(last?.events)) showEvents(status);
  last = status;
  answeredAt = new Date();
}

function showSilence() {
  const silence = `Stale data: the monitor has not answered since ${answeredAt.toLocaleString()}.`;
  const notice = last?.ended ? last.notice : silence;
  if (last && last.state !== "authentic") showState(last.state, last.colour, last.evidence, notice);
  else showState("undecided", UNKNOWN_COLOUR, "", notice);
}

async function showFigures({ panels, config }) {
  for (const place of document.querySelectorAll(".plot")) {
    const panel = panels[place.id] ?? "No data yet.";
    if (typeof panel === "string") {
      Plotly.purge(place);
      place.dataset.note = panel;
    } else {
      await Plotly.react(place, panel.data, panel.layout, config);
      await new Promise((resolve) => setTimeout(resolve)); // an alarm need not wait for all the plots
    }
  }
}

async function ask(path) {
  try {
    const response = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

async function repeat(everyMs, job) {
  try {
    await job();
  } finally {
    setTimeout(repeat, everyMs, everyMs, job);
  }
}

repeat(STATUS_EVERY_MS, async () => {
  const status = await ask("status.json");
  document.body.classList.toggle("silent", !status);
  if (status) showStatus(status);
  else showSilence();
});
repeat(FIGURES_EVERY_MS, async () => {
  const figures = document.hidden ? null : await ask("figures.json");
  if (figures) await showFigures(figures);
});
