// Keyboard shortcuts.

// A key that was on its way before a call appeared must not answer it.
const SETTLING_MS = 600;
let visibleSince = performance.now();
let goingSince = -Infinity;

function move(step) {
  const links = [...document.querySelectorAll("#pending a")];
  const at = links.findIndex((link) => link.ariaCurrent);
  links[at < 0 ? 0 : at + step]?.click();
}

addEventListener("focus", () => (visibleSince = performance.now()));

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches?.("input:not([type=checkbox], [type=radio]), select, textarea");
  const isChord = event.ctrlKey || event.metaKey || event.altKey;
  if (isTyping || isChord || event.repeat || event.key.length > 1 || document.querySelector("dialog[open]")) return;
  // Caps Lock must not turn an approval for one call into one for the session.
  const key = event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase();
  const isGoing = performance.now() - goingSince < 1500;
  goingSince = key === "g" ? performance.now() : -Infinity;
  if (!isGoing && "jk".includes(key)) return move(key === "j" ? 1 : -1);
  const target = document.querySelector(`[data-${isGoing ? "go" : "key"}="${CSS.escape(key)}"]`);
  if (!target || (target.form && performance.now() - visibleSince < SETTLING_MS)) return;
  event.preventDefault();
  const { top, bottom } = target.getBoundingClientRect();
  // The first press shows the end of a long request, and the second answers it.
  if (target.form && (top < 0 || bottom > innerHeight)) target.scrollIntoView({ block: "center" });
  else target.click();
});
