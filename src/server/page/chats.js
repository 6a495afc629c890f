// Chats are kept in the browser, each under a key of its own, so that two tabs do not overwrite each other's.
import { showNotice } from "./common.js";

const PREFIX = "plimsoll.chat.";
const VERSION = 1;

export function newChat({ model = "", system = "", sampling = {} } = {}) {
  const id = `${Date.now().toString(36)}${Math.random().toString(36).slice(2, 6)}`;
  return { version: VERSION, id, updated: 0, model, system, sampling: { ...sampling }, messages: [] };
}

// What cannot be read, such as a later version's chat, is left as it is.
export function loadChat(id) {
  try {
    const chat = JSON.parse(localStorage.getItem(PREFIX + id));
    return chat.version === VERSION && chat.messages.length > 0 ? chat : null;
  } catch {
    return null;
  }
}

export function listChats() {
  const ids = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
  const chats = ids.map((key) => loadChat(key.slice(PREFIX.length))).filter(Boolean);
  return chats.sort((a, b) => b.updated - a.updated);
}

export function removeChat(id) {
  localStorage.removeItem(PREFIX + id);
}

export function saveChat(chat) {
  if (chat.messages.length === 0) return removeChat(chat.id);
  chat.updated = Date.now();
  try {
    localStorage.setItem(PREFIX + chat.id, JSON.stringify(chat));
  } catch {
    showNotice("The browser has no room to keep this chat. Delete an older one.");
  }
}
