// Keeps the count of waiting calls, and the inbox's list, up to date.

import { showProblem } from "./forms.js";
import { showTimes } from "./times.js";

const [live, waiting, inbox, answer] = ["live", "waiting", "inbox", "answer"].map((id) => document.getElementById(id));
const title = document.title;
let source = null;

function setLive(tone, text) {
  live.className = `live ${tone}`;
  live.textContent = text;
  document.getElementById("disconnected").hidden = text !== "Disconnected";
  document.getElementById("signed-out").hidden = text !== "Signed out";
}

// The call that is on the screen is never swapped for another, or a key meant for one could answer the next.
async function showInInbox(pending) {
  const shown = Number(inbox.dataset.shown);
  if (!shown && pending.length) return location.replace(`/inbox/${pending[0]}`);
  if (answer?.querySelector('[value="once"]:enabled') && !answer.ariaBusy && !answer.dataset.sent && !pending.includes(shown)) {
    answer.querySelectorAll("button").forEach((button) => (button.disabled = true));
    showProblem(answer, new Error("This call is no longer waiting. It has expired, or was answered elsewhere."));
  }
  const response = await fetch(`/inbox/queue${shown ? `?shown=${shown}` : ""}`);
  if (response.ok) document.getElementById("queue").innerHTML = await response.text();
  showTimes();
}

function listen() {
  source?.close();
  source = null;
  // A browser allows a host six connections, so a tab in the background gives its up, unless it is the inbox.
  if (document.hidden && !inbox) return;
  source = new EventSource("/events");
  source.onerror = ({ target }) => setLive("bad", target.readyState === EventSource.CLOSED ? "Signed out" : "Disconnected");
  source.onmessage = ({ data }) => {
    const pending = JSON.parse(data);
    setLive("good", "Live");
    waiting.textContent = pending.length;
    waiting.hidden = !pending.length;
    document.title = pending.length ? `(${pending.length}) ${title}` : title;
    if (inbox) showInInbox(pending).catch(() => {});
  };
}

document.querySelector("#signed-out a").search = new URLSearchParams({ next: location.pathname + location.search });
addEventListener("pageshow", listen);
addEventListener("pagehide", () => source?.close());
document.addEventListener("visibilitychange", () => inbox || listen());
