export const byId = (id) => document.getElementById(id);

export function element(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = document.createElement(name);
  made.classList.add(...classes);
  made.append(...children);
  return made;
}

export function button(label, action) {
  const made = element("button", label);
  made.type = "button";
  made.addEventListener("click", () => action(made));
  return made;
}

// navigator.clipboard is missing on a page that comes from another machine without TLS.
export function copyButton(text) {
  return button("Copy", (pressed) => {
    const put = (event) => {
      event.clipboardData.setData("text/plain", text());
      event.preventDefault();
    };
    document.addEventListener("copy", put, { once: true });
    pressed.textContent = document.execCommand("copy") ? "Copied" : "Not copied";
    document.removeEventListener("copy", put);
    setTimeout(() => (pressed.textContent = "Copy"), 1500);
  });
}

export function showNotice(text) {
  byId("notice").textContent = text;
  byId("notice").hidden = !text;
}

export async function call(path, body, signal) {
  const key = sessionStorage.getItem("plimsoll.key");
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(path, { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal });
  byId("unlock").hidden = response.status !== 401;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

export const explain = (error) => (error instanceof TypeError ? "The server does not answer." : error.message);
