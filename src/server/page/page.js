// Text from the model or the server enters the document only as text nodes.
"use strict";

const POLL_MS = 500;
const RATE_SAMPLES = 6;

const byId = (id) => document.getElementById(id);
const messages = [];
const samples = [];
let key = "";
let prefillStart = null;
let turn = null; // the reply in progress

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function size(bytes) {
  if (bytes >= 2 ** 30) return `${(bytes / 2 ** 30).toFixed(2)} GiB`;
  return `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

async function call(path, options = {}) {
  const response = await fetch(path, { ...options, headers: key ? { Authorization: `Bearer ${key}` } : {} });
  byId("unlock").hidden = response.status !== 401;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

// Status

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

function describe(request) {
  if (request.reply_tokens > 0) return [`writing, ${request.reply_tokens} tokens so far`];
  const bar = element("progress");
  bar.max = request.prompt_tokens;
  bar.value = request.prompt_tokens_done;
  return [`reading, ${request.prompt_tokens_done} of ${request.prompt_tokens} tokens`, bar];
}

function showRequests(requests) {
  byId("requests").replaceChildren(...requests.map((request) => element("li", `#${request.id} `, ...describe(request))));
  const own = requests.find((request) => request.id === turn?.id);
  if (own) turn.footer.replaceChildren(...describe(own));
}

async function poll() {
  try {
    const plan = await (await call("plan")).json();
    byId("model").textContent = `${plan.model} · context ${plan.context.toLocaleString("en")}`;
    showMemory(plan);
    showSpeed(plan.live);
    showRequests(plan.live.requests);
  } catch (error) {
    byId("model").textContent = error instanceof TypeError ? "the server does not answer" : error.message;
  }
  setTimeout(poll, POLL_MS);
}

// Chat

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = "", read; !(read = await reader.read()).done; ) {
    const events = (pending + read.value).split("\n\n");
    pending = events.pop();
    for (const data of events.map((event) => event.slice("data: ".length))) {
      if (data === "[DONE]") return;
      yield JSON.parse(data);
    }
  }
  throw new Error("the connection closed before the reply ended");
}

function addArticle(role, ...children) {
  const article = element("article", ...children);
  article.className = role;
  byId("chat").append(article);
  article.scrollIntoView({ block: "nearest" });
  return article;
}

function startTurn() {
  const [reasoning, answer, footer] = [element("div"), element("div"), element("footer")];
  const thoughts = element("details", element("summary", "Reasoning"), reasoning);
  thoughts.hidden = true;
  answer.className = "answer";
  addArticle("assistant", thoughts, answer, footer);
  return { thoughts, reasoning, answer, footer, controller: new AbortController(), id: null };
}

function showDelta(own, delta) {
  const chat = byId("chat");
  const following = chat.scrollHeight - chat.scrollTop - chat.clientHeight < 40;
  if (delta.reasoning_content) {
    own.thoughts.hidden = false;
    own.reasoning.append(delta.reasoning_content);
  }
  if (delta.content) own.answer.append(delta.content);
  if (following) chat.scrollTop = chat.scrollHeight;
}

// Gives the line that goes under the reply.
async function receive(own) {
  const body = JSON.stringify({ messages, stream: true });
  const response = await call("v1/chat/completions", { method: "POST", body, signal: own.controller.signal });
  own.id = Number(response.headers.get("X-Request-Id"));
  let summary = "";
  for await (const { error, choices, usage } of chunksOf(response)) {
    if (error) throw new Error(error.message);
    showDelta(own, choices[0].delta);
    if (!usage) continue;
    const cut = choices[0].finish_reason === "length" ? ", cut short at the limit" : "";
    const cached = usage.prompt_tokens_details.cached_tokens;
    summary = `prompt ${usage.prompt_tokens} tokens, ${cached} cached · reply ${usage.completion_tokens} tokens${cut}`;
  }
  return summary;
}

async function ask(text) {
  const question = { role: "user", content: text };
  messages.push(question);
  addArticle("user", text);
  const own = (turn = startTurn());
  byId("send").textContent = "Stop";
  try {
    own.footer.textContent = await receive(own);
  } catch (error) {
    const stopped = own.controller.signal.aborted;
    own.footer.textContent = stopped ? "stopped" : error.message;
    own.footer.classList.toggle("error", !stopped);
  }
  turn = null;
  byId("send").textContent = "Send";
  if (messages.at(-1) !== question) return; // a new chat has begun
  if (own.answer.textContent || own.reasoning.textContent) {
    messages.push({ role: "assistant", content: own.answer.textContent, reasoning_content: own.reasoning.textContent });
  } else {
    messages.pop();
    byId("prompt").value ||= text;
  }
}

byId("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  if (turn) return turn.controller.abort();
  const text = byId("prompt").value.trim();
  byId("prompt").value = "";
  if (text) ask(text);
});

byId("prompt").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!turn) byId("ask").requestSubmit();
});

byId("clear").addEventListener("click", () => {
  turn?.controller.abort();
  messages.length = 0;
  byId("chat").replaceChildren();
});

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  key = byId("key").value.trim();
});

poll();
