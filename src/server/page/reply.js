// One reply: how it arrives, and how it is shown.
import { call, copyButton, element } from "./common.js";

const PAUSE_MS = 200;

export async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = "", read; !(read = await reader.read()).done; ) {
    const events = (pending + read.value).split("\n\n");
    pending = events.pop();
    for (const data of events.map((event) => event.slice("data: ".length))) {
      if (data === "[DONE]") return;
      yield JSON.parse(data);
    }
  }
  throw new Error("The connection closed before the reply ended.");
}

// The server's HTML is the only markup that enters the page: in it, whatever the model wrote is text.
async function format(text) {
  const { html } = await (await call("markdown", { text })).json();
  const formatted = element("div");
  formatted.innerHTML = html;
  for (const link of formatted.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noreferrer" });
  for (const block of formatted.querySelectorAll("pre")) {
    const code = block.firstChild;
    const language = element("span", code.className.replace("language-", ""));
    const figure = element("figure", element("figcaption", language, copyButton(() => code.textContent)));
    block.replaceWith(figure);
    figure.append(block);
  }
  return formatted;
}

export class ReplyView {
  #formatted = element("div");
  #formattedSize = 0;
  #rest = element("div.plain"); // what has not been formatted yet
  #busy = false;

  // `keepInView` runs a change of the reply's height.
  constructor(message, keepInView) {
    this.message = message;
    this.keepInView = keepInView;
    this.reasoning = element("div.plain");
    this.thoughts = element("details", element("summary", "Reasoning"), this.reasoning);
    this.note = element("span");
    this.footer = element("footer", this.note);
    this.article = element("article.assistant", this.thoughts, element("div.answer", this.#formatted, this.#rest), this.footer);
    this.update();
  }

  update() {
    const { content, reasoning_content, note, failed } = this.message;
    this.keepInView(() => {
      this.thoughts.hidden = !reasoning_content;
      this.reasoning.textContent = reasoning_content;
      this.#rest.textContent = content.slice(this.#formattedSize);
      this.note.textContent = note;
      this.note.className = failed ? "error" : "";
    });
    if (!this.#busy) this.#catchUp();
  }

  // Text that cannot be formatted stays as it is.
  async #catchUp() {
    this.#busy = true;
    for (let text; (text = this.message.content).length > this.#formattedSize; ) {
      const formatted = await format(text).catch(() => null);
      if (!formatted) break;
      this.#formattedSize = text.length;
      this.keepInView(() => {
        this.#formatted.replaceChildren(...formatted.childNodes);
        this.#rest.textContent = this.message.content.slice(text.length);
      });
      await new Promise((resume) => setTimeout(resume, PAUSE_MS));
    }
    this.#busy = false;
  }
}
