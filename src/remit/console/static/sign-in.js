import { keepKey, post, sending, showProblem } from "./forms.js";

const [pair, connect, asked] = ["pair", "connect", "asked"].map((id) => document.getElementById(id));

function enter({ key }) {
  keepKey(key);
  const next = URL.parse(new URLSearchParams(location.search).get("next") ?? "/", location.origin);
  location.replace(next?.origin === location.origin ? next.href : "/");
}

function useLink() {
  if (!location.hash) return;
  pair.elements.code.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  pair.requestSubmit();
}

async function awaitConfirmation(secret) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 500));
    const answer = await post("/sign-in/claim", new URLSearchParams({ secret }));
    if (answer.key) return enter(answer);
  }
}

pair.addEventListener("submit", (event) => {
  event.preventDefault();
  sending(pair, event.submitter, async (body) => enter(await post(pair.action, body)));
});

connect.addEventListener("submit", (event) => {
  event.preventDefault();
  sending(connect, event.submitter, async (body) => {
    const { code, secret } = await post(connect.action, body);
    const show = (isWaiting) => ([asked.hidden, connect.querySelector("button").hidden] = [!isWaiting, isWaiting]);
    document.getElementById("request").textContent = code;
    show(true);
    awaitConfirmation(secret).catch((error) => {
      show(false);
      showProblem(connect, error);
    });
  });
});

addEventListener("hashchange", useLink);
useLink();
