// Puts an uploaded prompt into the text area, and keeps the diff of an edit up to date.

const form = document.querySelector("[data-preview]");
const { system_prompt: text, prompt_file: upload } = form.elements;
const original = document.querySelector("#original");
const changes = document.querySelector("#changes");
const problem = document.querySelector("#preview-error");
let latest, timer;

async function preview() {
  const [file] = upload.files;
  const body = new FormData();
  body.set("csrfmiddlewaretoken", form.elements.csrfmiddlewaretoken.value);
  body.set("original", original?.value ?? "");
  body.set("system_prompt", text.value);
  if (file) body.set("prompt_file", file);
  const request = (latest = fetch(form.dataset.preview, { method: "POST", body }));
  const result = await request
    .then((response) => response.json())
    .catch(() => ({ error: { message: "The service did not answer. Your text is still here." } }));
  if (request !== latest) return;
  upload.value = "";
  problem.textContent = result.error?.message ?? "";
  problem.hidden = !result.error;
  if (result.error) return;
  if (file) text.value = result.prompt;
  if (changes) changes.innerHTML = result.diff; // escaped by the server's template
}

upload.addEventListener("change", preview);
if (changes) {
  text.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(preview, 250);
  });
  if (text.value !== original.value) preview();
}
