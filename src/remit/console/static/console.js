import { post, sending } from "./forms.js";
import { showTimes } from "./times.js";
import "./keys.js";

function confirmed(question, label) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").textContent = question;
  dialog.querySelector('[value="yes"]').textContent = label;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

// The text is the console's own, escaped by its templates. What was open or in focus stays so.
function fill(target, html) {
  const open = [...target.querySelectorAll("details[id][open]")].map((each) => each.id);
  const { name, value, tagName } = document.activeElement;
  target.innerHTML = html;
  open.forEach((id) => document.getElementById(id)?.setAttribute("open", ""));
  const same = (each) => each.name === name && !each.hidden && (tagName !== "BUTTON" || each.value === value);
  [...target.querySelectorAll("[name]")].find(same)?.focus({ preventScroll: true });
  showTimes();
}

function submit(form, button, more = {}) {
  return sending(form, button, async (body) => {
    Object.entries(more).forEach(([name, value]) => body.set(name, value));
    const answer = await post(button?.getAttribute("formaction") ?? form.getAttribute("action"), body);
    if ("html" in answer) return fill(document.getElementById(form.dataset.into), answer.html);
    form.dataset.sent = "true";
    if (answer.location) location.assign(answer.location);
    else location.reload();
  });
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  const isHarmless = !form.dataset.confirm || [...new FormData(form).values()].includes(form.dataset.harmless);
  if (isHarmless || (await confirmed(form.dataset.confirm, button.textContent))) submit(form, button);
});

document.addEventListener("change", ({ target }) => {
  const form = target.form;
  if (!form) return;
  if (target.dataset.do && target.matches("select")) submit(form, null, { do: target.dataset.do });
  else if ("applies" in form.dataset && target.matches("select, [type=radio]")) form.requestSubmit();
  else if ("selects" in form.dataset) select(form, target);
});

function select(form, changed) {
  const boxes = [...form.querySelectorAll('[name="id"]')];
  const all = form.querySelector("[data-all]");
  if (changed === all) boxes.forEach((box) => (box.checked = all.checked));
  const count = boxes.filter((box) => box.checked).length;
  Object.assign(all, { checked: count === boxes.length, indeterminate: count > 0 && count < boxes.length });
  Object.assign(form.querySelector("button"), { disabled: !count, textContent: `Preview revoking ${count || ""}` });
}

document.addEventListener("click", ({ target }) => document.getElementById(target.closest("[data-opens]")?.dataset.opens)?.showModal());
addEventListener("pageshow", () => document.querySelectorAll("[data-selects]").forEach((form) => select(form)));
document.querySelector(".tabs [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
showTimes();
setInterval(showTimes, 1000);
