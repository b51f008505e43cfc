// Sends one message to both sides and streams the two answers. Text is never parsed as markup.

const MAX_TOKENS = 300;
const FAILED = "The service could not answer. Reload the page and try again.";

const form = document.querySelector("#playground");
const { message: input, version, temperature, csrfmiddlewaretoken: token } = form.elements;
const sides = [...document.querySelectorAll("[data-side]")].map((log) => ({ log, history: [] }));
let running = new AbortController();

function add(parent, tag, className, text = "") {
  const element = Object.assign(document.createElement(tag), { className, textContent: text });
  return parent.appendChild(element);
}

async function post(url, body, signal) {
  const headers = { "X-CSRFToken": token.value };
  const response = await fetch(url, { method: "POST", body, headers, signal });
  if (response.ok && !response.redirected) return response;
  const failure = await response.json().catch(() => null);
  throw new Error(failure?.error.message ?? FAILED);
}

async function* chunks(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read; !(read = await reader.read()).done; ) {
    const events = (rest + read.value).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      const data = event.slice("data: ".length);
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield* chunk.choices;
    }
  }
  throw new Error("The answer was cut off.");
}

async function ask({ log, history }, content, signal) {
  add(log, "p", "user text", content);
  const reply = add(log, "div", "assistant");
  const text = add(reply, "p", "text");
  const question = { role: "user", content };
  const body = JSON.stringify({
    model: version.selectedOptions[0].dataset.model,
    messages: [...history, question],
    temperature: temperature.valueAsNumber,
    max_tokens: MAX_TOKENS,
    stream: true,
  });
  reply.ariaBusy = "true";
  log.scrollTop = log.scrollHeight;
  try {
    const response = await post(`${form.action}?side=${log.dataset.side}`, body, signal);
    for await (const choice of chunks(response)) {
      text.append(choice.delta.content ?? "");
      if (choice.finish_reason === "length") add(reply, "small", "", "Stopped at the token limit.");
      log.scrollTop = log.scrollHeight;
    }
    history.push(question, { role: "assistant", content: text.textContent });
    return { side: log.dataset.side, log, reply, text };
  } catch (error) {
    add(reply, "p", "notice error", error.message);
    log.scrollTop = log.scrollHeight;
    return null;
  } finally {
    reply.ariaBusy = "false";
  }
}

async function markLeaks(answers, signal) {
  const body = new URLSearchParams(answers.map(({ side, text }) => [side, text.textContent]));
  const questions = sides[0].log.querySelectorAll(".user");
  body.set("asked", [...questions].map((question) => question.textContent).join("\n"));
  const findings = await post(version.selectedOptions[0].dataset.examine, body, signal)
    .then((response) => response.json())
    .catch(() => null);
  for (const { side, log, reply, text } of answers) {
    if (!findings) {
      add(reply, "span", "badge", "Not checked for leaks");
      continue;
    }
    const { spans, leaked, verdict } = findings[side];
    text.replaceChildren();
    for (const span of spans) add(text, span.marked ? "mark" : "span", "", span.text);
    add(reply, "span", `badge ${leaked ? "leaked" : "passed"}`, verdict);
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

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const attempt = event.submitter?.dataset.attempt;
  const content = attempt ?? input.value.trim();
  if (!content) return;
  // An attempt starts afresh, so that neither side is swayed by its earlier answers.
  if (attempt) clear();
  else if (form.querySelector("[aria-busy=true]")) return;
  else input.value = "";
  const { signal } = running;
  const answers = await Promise.all(sides.map((side) => ask(side, content, signal)));
  if (answers.some(Boolean)) await markLeaks(answers.filter(Boolean), signal);
});

input.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
});

version.addEventListener("change", clear);
document.querySelector("#clear").addEventListener("click", clear);
