// Keeps each part that is marked `data-live` as the control plane would now draw it.

import { showTimes } from "./times.js";

const EVERY_MS = 3000;
const drawn = new Map();

async function refresh(parts) {
  const response = await fetch(location.href, { redirect: "error" });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of parts) {
    const html = fresh.getElementById(part.id)?.innerHTML;
    const isInUse = part.contains(document.activeElement) || part.querySelector(".problem, details[open]");
    if (html === undefined || html === drawn.get(part.id) || isInUse) continue;
    drawn.set(part.id, (part.innerHTML = html));
  }
  showTimes();
}

async function watch() {
  const parts = document.querySelectorAll("[data-live]");
  // The next round will do, if this one fails.
  if (parts.length && !document.hidden) await refresh(parts).catch(() => {});
  setTimeout(watch, EVERY_MS);
}

setTimeout(watch, EVERY_MS);
document.querySelector(".areas [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
