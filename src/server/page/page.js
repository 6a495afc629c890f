import { listChats, loadChat, newChat, removeChat, saveChat } from "./chats.js";
import { button, byId, call, copyButton, element, explain, showNotice } from "./common.js";
import { chunksOf, ReplyView } from "./reply.js";
import { describe, showStatus } from "./status.js";

const POLL_MS = 500;
const SAMPLING = [...document.querySelectorAll("#settings input")];

let chat;
let turn = null; // the reply in progress
let plan = null;

// Showing a chat

function keepInView(change) {
  const log = byId("chat");
  const following = log.scrollHeight - log.scrollTop - log.clientHeight < 60;
  change();
  if (following) log.scrollTop = log.scrollHeight;
}

function startEditing(article, index) {
  const box = element("textarea");
  box.value = chat.messages[index].content;
  box.ariaLabel = "Edited message";
  const send = button("Send", () => box.value.trim() && ask(box.value, index));
  article.classList.add("editing");
  article.replaceChildren(box, element("footer", button("Cancel", showChat), send));
  box.focus();
}

function articleOf(message, index) {
  if (message.role === "user") {
    const article = element("article.user", element("div.plain", message.content));
    article.append(element("footer", button("Edit", () => startEditing(article, index))));
    return article;
  }
  const view = new ReplyView(message, keepInView);
  view.footer.append(copyButton(() => message.content), button("Regenerate", () => ask(chat.messages[index - 1].content, index - 1)));
  if (turn?.message === message) turn.view = view;
  return view.article;
}

function showChat() {
  byId("chat").replaceChildren(...chat.messages.map(articleOf));
  byId("chat").scrollTop = byId("chat").scrollHeight;
  showTurn();
}

function showTurn() {
  document.body.classList.toggle("busy", Boolean(turn));
  byId("send").textContent = turn ? "Stop" : "Send";
  const row = (saved) => {
    const title = saved.messages[0].content.slice(0, 80);
    const remove = button("×", () => {
      if (!confirm(`Delete the chat "${title}"?`)) return;
      if (saved.id === chat.id) open(newChat(chat));
      removeChat(saved.id);
      showTurn();
    });
    remove.ariaLabel = "Delete";
    return element(saved.id === chat.id ? "li.current" : "li", button(title, () => open(loadChat(saved.id) ?? saved)), remove);
  };
  byId("chats").replaceChildren(...listChats().map(row));
}

function open(opened) {
  endTurn();
  chat = opened;
  history.replaceState(null, "", `#${chat.id}`);
  byId("system").value = chat.system;
  for (const input of SAMPLING) input.value = chat.sampling[input.id] ?? "";
  showModels();
  showChat();
}

// Asking

// Gives the line that goes under the reply.
async function receive(own) {
  const { message, controller } = own;
  const earlier = chat.messages.slice(0, -1).map(({ role, content, reasoning_content }) => ({ role, content, reasoning_content }));
  const messages = [...(chat.system ? [{ role: "system", content: chat.system }] : []), ...earlier];
  const body = { model: byId("model").value, messages, stream: true, ...chat.sampling };
  const response = await call("v1/chat/completions", body, controller.signal);
  own.id = Number(response.headers.get("X-Request-Id"));
  let summary = "";
  for await (const { error, model, choices, usage } of chunksOf(response)) {
    if (error) throw new Error(error.message);
    message.content += choices[0].delta.content ?? "";
    message.reasoning_content += choices[0].delta.reasoning_content ?? "";
    own.view.update();
    if (!usage) continue;
    const cut = choices[0].finish_reason === "length" ? ", cut short at the limit" : "";
    const cached = usage.prompt_tokens_details.cached_tokens;
    summary = `${model} · prompt ${usage.prompt_tokens} tokens, ${cached} cached · reply ${usage.completion_tokens} tokens${cut}`;
  }
  return summary;
}

// A turn that brought nothing leaves the chat as it was, and gives a new text back.
function endTurn(note = "stopped", failed = false) {
  if (!turn) return;
  const { message, controller, view, before, text } = turn;
  turn = null;
  controller.abort();
  Object.assign(message, { note, failed });
  const isEmpty = failed || note === "stopped" ? !message.content && !message.reasoning_content : false;
  if (isEmpty) {
    chat.messages = before;
    if (!before.some((earlier) => earlier.content === text)) byId("prompt").value ||= text;
  }
  saveChat(chat);
  if (failed) showNotice(note);
  view.update();
  (isEmpty ? showChat : showTurn)();
}

// The message at `index` and all after it are replaced.
async function ask(text, index = chat.messages.length) {
  const message = { role: "assistant", content: "", reasoning_content: "", note: "", failed: false };
  const own = (turn = { message, text, before: chat.messages, controller: new AbortController() });
  chat.messages = [...chat.messages.slice(0, index), { role: "user", content: text }, message];
  chat.model = byId("model").value;
  showNotice("");
  if (index === own.before.length) saveChat(chat);
  showChat();
  const [note, failed] = await receive(own).then(
    (summary) => [summary, false],
    (error) => [explain(error), true],
  );
  if (turn === own) endTurn(note, failed);
}

// The server's state

function showModels() {
  const names = plan?.models.filter((model) => model.chats).map((model) => model.name) ?? [];
  const picker = byId("model");
  if ([...picker.options].map((option) => option.value).join("\n") !== names.join("\n")) {
    picker.replaceChildren(...names.map((name) => new Option(name, name)));
  }
  if (names.includes(chat.model) && picker.value !== chat.model) picker.value = chat.model;
  const context = plan?.models.find((model) => model.name === picker.value)?.context;
  if (plan) byId("state").textContent = context ? `context ${context.toLocaleString("en")}` : "no model chats";
}

function showProgress() {
  const own = plan.live.requests.find((request) => request.id === turn.id);
  const isLoading = plan.models.some((model) => model.name === chat.model && model.state === "loading");
  turn.view.note.replaceChildren(...(own ? describe(own) : [isLoading ? "loading the model" : "waiting"]));
  if (turn.message.content || turn.message.reasoning_content) saveChat(chat);
}

async function poll() {
  try {
    plan = await (await call("plan")).json();
    showStatus(plan);
    showModels();
    if (turn) showProgress();
  } catch (error) {
    byId("state").textContent = explain(error);
  }
  setTimeout(poll, POLL_MS);
}

// Controls

byId("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  if (turn) return endTurn();
  const text = byId("prompt").value;
  byId("prompt").value = "";
  if (text.trim()) ask(text);
});

byId("prompt").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!turn) byId("ask").requestSubmit();
});

byId("settings").addEventListener("input", () => {
  const given = SAMPLING.filter((input) => input.value !== "");
  chat.sampling = Object.fromEntries(given.map((input) => [input.id, input.valueAsNumber]));
  chat.system = byId("system").value;
  saveChat(chat);
});

byId("model").addEventListener("change", () => {
  chat.model = byId("model").value;
  saveChat(chat);
  showModels();
});

byId("clear").addEventListener("click", () => open(newChat(chat)));

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("plimsoll.key", byId("key").value.trim());
  showChat();
});

addEventListener("pagehide", () => endTurn());
// Another tab has gone on with this chat.
addEventListener("storage", ({ key }) => (!turn && key?.endsWith(chat.id) ? open(loadChat(chat.id) ?? newChat(chat)) : showTurn()));

open(loadChat(location.hash.slice(1)) ?? newChat(listChats()[0]));
poll();
