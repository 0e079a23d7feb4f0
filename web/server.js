// The Server view. It reads the metrics in every view, so that the charts show what was just done.
import { request } from "./api.js";
import { Chart } from "./chart.js";
import { $, element, repeat, setText } from "./dom.js";
import { bytes, duration, number, percent } from "./format.js";
import { Interval, Reading } from "./metrics.js";
import { watchModels } from "./models.js";

const METRICS_EVERY_MS = 2000;

const gauge = (name) => (interval) => interval.now.sum(name);
const rate = (name) => (interval) => interval.rate(name);
const load = (title, series) => ({ title, format: number, least: 1, series });
const latency = (title, name) => ({
  title,
  format: duration,
  least: 0.01,
  series: {
    median: (interval) => interval.quantile(name, 0.5),
    p95: (interval) => interval.quantile(name, 0.95),
  },
});

const CHARTS = [
  load("Streams", { live: gauge("parley_live_streams"), open: gauge("parley_open_sequences") }),
  load("Audio", { "seconds a second": rate("parley_audio_seconds_total") }),
  load("Tokens a second", {
    written: rate("parley_generated_tokens_total"),
    read: rate("parley_prompt_tokens_total"),
  }),
  load("CPU", { "cores in use": rate("process_cpu_seconds_total") }),
  latency("Lag behind real time", "parley_stream_lag_seconds"),
  latency("Final latency", "parley_final_latency_seconds"),
  latency("Time to first token", "parley_time_to_first_token_seconds"),
  load("Batch size", { "on average": (interval) => interval.mean("parley_batch_size") }),
];

function share(reading, part, whole, format) {
  const all = reading.sum(whole);
  return all > 0 ? format(reading.sum(part), all) : "–";
}

const outOf = (format) => (part, whole) => `${format(part)} of ${format(whole)}`;

const TOTALS = {
  "Open sequences": (now) => share(now, "parley_open_sequences", "parley_max_sequences", outOf(number)),
  Memory: (now) => bytes(now.sum("process_resident_memory_bytes")),
  "KV cache": (now) =>
    share(now, "parley_kv_cache_used_bytes", "parley_kv_cache_total_bytes", outOf(bytes)),
  "Prompt tokens from the cache": (now) =>
    share(now, "parley_prefix_hit_tokens_total", "parley_prompt_tokens_total", (hits, all) =>
      percent(hits / all),
    ),
};

const view = $("#server-view");
let reading = null;
// Each cell that shows a figure, and how that follows from a reading.
let totals = [];
let counts = [];

function showFigures() {
  for (const [cell, read] of [...totals, ...counts]) setText(cell, reading ? read(reading) : "–");
}

function showModels(models) {
  counts = [];
  const rows = models.map(({ id, kind, backend, inputs }) => {
    const count = (name, classes) => {
      const cell = element("td", { class: classes });
      counts.push([cell, (now) => number(now.sum(name, id))]);
      return cell;
    };
    const cells = [
      element("th", { scope: "row" }, id),
      element("td", {}, element("span", { class: "kind" }, kind)),
      element("td", { class: "wide" }, backend),
      element("td", { class: "wide" }, inputs.join(", ") || "tensors"),
      count("parley_jobs_total", "number"),
      count("nv_inference_request_failure", "number wide"),
    ];
    return element("tr", {}, ...cells);
  });
  $("tbody", view).replaceChildren(...rows);
  $("#model-table").hidden = models.length === 0;
  $(".absent", view).hidden = models.length > 0;
  showFigures();
}

async function readMetrics(charts) {
  const before = reading;
  let trouble = "";
  try {
    const text = await (await request("metrics", { polling: true })).text();
    reading = new Reading(text, performance.now() / 1000);
    for (const chart of charts) chart.add(new Interval(before, reading));
  } catch (error) {
    reading = null;
    trouble = `The charts stand still, since the metrics cannot be read. ${error.message}`;
  }
  setText($(".notice", view), trouble);
  showFigures();
}

export function setUpServer() {
  totals = Object.entries(TOTALS).map(([name, read]) => {
    const cell = element("dd", {}, "–");
    $("#totals").append(element("div", { class: "card" }, element("dt", {}, name), cell));
    return [cell, read];
  });
  const charts = CHARTS.map((chart) => new Chart($("#charts"), chart));
  watchModels(showModels);
  repeat(() => readMetrics(charts), METRICS_EVERY_MS);
}
