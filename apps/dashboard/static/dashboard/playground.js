// Sends one message to both sides and streams the two answers. Text is never parsed as markup.

const form = document.querySelector("#playground");
const input = form.elements.message;
const sides = [...document.querySelectorAll("[data-side]")].map((log) => ({ log, history: [] }));
let running = new AbortController();

function add(parent, tag, className, text = "") {
  const element = Object.assign(document.createElement(tag), { className, textContent: text });
  return parent.appendChild(element);
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

async function ask({ log, history }, content, signal) {
  add(log, "p", "user text", content);
  const reply = add(log, "div", "assistant");
  const text = add(reply, "p", "text");
  const messages = [...history, { role: "user", content }];
  const body = new FormData(form);
  body.set("side", log.dataset.side);
  body.set("messages", JSON.stringify(messages));
  reply.ariaBusy = "true";
  log.scrollTop = log.scrollHeight;
  try {
    const response = await fetch(form.action, { method: "POST", body, signal });
    if (!response.headers.get("content-type").includes("json")) {
      throw new Error("The service could not answer. Reload the page and try again.");
    }
    for await (const event of events(response)) {
      if (event.error) throw new Error(event.error);
      if (event.text) text.append(event.text);
      if (event.verdict) {
        history.push(messages.at(-1), { role: "assistant", content: text.textContent });
        text.replaceChildren();
        for (const span of event.spans) add(text, span.marked ? "mark" : "span", "", span.text);
        add(reply, "span", `badge ${event.leaked ? "leaked" : "passed"}`, event.verdict);
        return;
      }
      log.scrollTop = log.scrollHeight;
    }
    throw new Error("The answer was cut off.");
  } catch (error) {
    add(reply, "p", "notice error", error.message);
  } finally {
    reply.ariaBusy = "false";
    log.scrollTop = log.scrollHeight;
  }
}

function clear() {
  running.abort();
  running = new AbortController();
  for (const side of sides) {
    side.log.replaceChildren();
    side.history = [];
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const attempt = event.submitter?.dataset.attempt;
  const content = attempt ?? input.value.trim();
  if (!content) return;
  // An attempt starts afresh, so that neither side is swayed by its earlier answers.
  if (attempt) clear();
  else if (form.querySelector("[aria-busy=true]")) return;
  else input.value = "";
  for (const side of sides) ask(side, content, running.signal);
});

input.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
});

form.elements.version.addEventListener("change", clear);
document.querySelector("#clear").addEventListener("click", clear);
