// The panel of memory, speed and requests.
import { byId, element } from "./common.js";

const RATE_SAMPLES = 6;

const samples = [];
let prefillStart = null;

function size(bytes) {
  if (bytes >= 2 ** 30) return `${(bytes / 2 ** 30).toFixed(2)} GiB`;
  return `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

function fillTable(id, items) {
  const row = (item) => element("tr", element("td", item.name), element("td", size(item.bytes)));
  byId(id).replaceChildren(...items.map(row));
}

function showMemory(plan) {
  const { items, peak_bytes } = plan.live;
  const segment = (item) => {
    const made = element("div");
    made.style.width = `${(100 * item.bytes) / plan.limit_bytes}%`;
    return made;
  };
  byId("used").textContent = `${size(items.reduce((sum, item) => sum + item.bytes, 0))} of ${size(plan.limit_bytes)}`;
  byId("gauge").replaceChildren(...items.map(segment));
  fillTable("live", items);
  fillTable("planned", plan.items);
  fillTable("totals", [
    { name: "peak resident", bytes: peak_bytes },
    { name: "planned", bytes: plan.planned_bytes },
    { name: "limit", bytes: plan.limit_bytes },
  ]);
}

// Of a long prompt while it is read, and otherwise of the last one. Counting starts past what was cached.
function prefillSpeed(now) {
  const reading = now.requests.find((request) => request.reply_tokens === 0 && request.prompt_tokens_done > 0);
  if (!reading) return now.last_prefill_tps;
  if (prefillStart?.id !== reading.id) prefillStart = { ...reading, seconds: now.seconds };
  return (reading.prompt_tokens_done - prefillStart.prompt_tokens_done) / (now.seconds - prefillStart.seconds);
}

// Rates over the last few seconds. While nothing runs, those of the last work stay.
function showSpeed(live) {
  const now = { ...live, seconds: performance.now() / 1000 };
  const prefill = prefillSpeed(now);
  if (prefill > 0) byId("prefill").textContent = prefill.toFixed(1);
  if (live.requests.length === 0) samples.length = 0;
  else samples.push(now);
  if (samples.length > RATE_SAMPLES) samples.shift();
  if (samples.length < 2) return;

  const gained = (counter) => now[counter] - samples[0][counter];
  const rate = (counter) => gained(counter) / gained("seconds");
  if (gained("reply_tokens") > 0) byId("decode").textContent = rate("reply_tokens").toFixed(1);
  if (gained("expert_demands") > 0) {
    byId("hits").textContent = `${((100 * gained("expert_hits")) / gained("expert_demands")).toFixed(0)}%`;
  }
  byId("disk").textContent = `${size(rate("read_bytes"))}/s`;
}

export function describe(request) {
  if (request.reply_tokens > 0) return [`writing, ${request.reply_tokens} tokens so far`];
  const bar = element("progress");
  bar.max = request.prompt_tokens;
  bar.value = request.prompt_tokens_done;
  return [`reading, ${request.prompt_tokens_done} of ${request.prompt_tokens} tokens`, bar];
}

function showModels({ models, limit_bytes }) {
  const row = (model) => {
    const meter = element("meter");
    meter.max = limit_bytes;
    meter.value = model.used_bytes;
    const use = model.state === "loaded" ? `${size(model.used_bytes)} of ${size(model.share_bytes)}` : model.state;
    return element("li", element("span", model.name), element("span", use), meter);
  };
  byId("shares").replaceChildren(...models.filter((model) => model.state !== "unloaded").map(row));
}

export function showStatus(plan) {
  showMemory(plan);
  showModels(plan);
  showSpeed(plan.live);
  const line = (request) => element("li", `#${request.id} `, ...describe(request));
  byId("requests").replaceChildren(...plan.live.requests.map(line));
}
