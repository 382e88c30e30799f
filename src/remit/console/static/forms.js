// Every change is sent from here, with the session's key in a header. Other ports of this host cannot read that key.

const KEY = "remit-key";
// The fleet's pages carry their key, and their own words for a server that is away.
const meta = (name) => document.querySelector(`meta[name="${name}"]`)?.content;

export const keepKey = (key) => localStorage.setItem(KEY, key);

export async function post(url, body) {
  let response;
  try {
    response = await fetch(url, { method: "POST", body, headers: { "X-Remit-Key": meta(KEY) ?? localStorage.getItem(KEY) ?? "" } });
  } catch {
    throw new Error(meta("remit-away") ?? "The console does not answer. Run `remit console` again.");
  }
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const answer = isJson ? await response.json() : { html: await response.text() };
  if (response.ok) return answer;
  const error = new Error(isJson ? `${answer.problem}. ${answer.remedy}` : `That failed, with status ${response.status}.`);
  throw Object.assign(error, { status: response.status });
}

export function showProblem(form, error) {
  const notice = Object.assign(document.createElement("p"), { className: "notice bad problem", role: "alert" });
  const text = notice.appendChild(document.createElement("span"));
  error.message.split("`").forEach((part, at) => {
    text.append(at % 2 ? Object.assign(document.createElement("code"), { textContent: part }) : part);
  });
  if ([401, 403].includes(error.status)) {
    const href = `/sign-in?next=${encodeURIComponent(location.pathname + location.search)}`;
    text.append(" ", Object.assign(document.createElement("a"), { href, textContent: "Sign in" }));
  }
  (form.querySelector("[data-problems]") ?? form.closest(".heading") ?? form.querySelector(".fields.body") ?? form).append(notice);
  notice.scrollIntoView({ block: "nearest" });
}

// What was typed stays where it is if the work fails, and a form is never sent twice at once.
export async function sending(form, button, work) {
  if (form.ariaBusy) return;
  document.querySelectorAll(".problem").forEach((each) => each.remove());
  form.ariaBusy = "true";
  button?.classList.add("busy");
  try {
    await work(new URLSearchParams(new FormData(form, button)));
  } catch (error) {
    showProblem(form, error);
  } finally {
    form.ariaBusy = null;
    button?.classList.remove("busy");
  }
}
