// What every page shares. Each behaviour is switched on by a data- attribute.

const POLL_MS = 1000;

document.addEventListener("click", async ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.contains(target)) menu.open = false;
  }
  const button = target.closest("[data-copy]");
  if (!button) return;
  const source = button.previousElementSibling;
  // Browsers keep the clipboard from pages served over plain HTTP.
  if (!navigator.clipboard) return getSelection().selectAllChildren(source);
  await navigator.clipboard.writeText(source.textContent);
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
});

document.addEventListener("keydown", ({ key }) => {
  const menu = document.querySelector(".menu[open]");
  if (key !== "Escape" || !menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// Otherwise a reload would send the form again, and make a second key.
if (document.querySelector("#shown-once")) history.replaceState(null, "", location.href);

// Swaps in fresh copies of the page's data-live parts, and reloads once the page has none left.
async function poll() {
  const response = document.hidden ? null : await fetch(location.href).catch(() => null);
  if (response && response.status < 500) {
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!fresh.querySelector("[data-live]")) return location.reload();
    for (const part of document.querySelectorAll("[data-live]")) {
      const replacement = fresh.getElementById(part.id);
      const inUse = part.contains(document.activeElement);
      if (replacement && !inUse && !replacement.isEqualNode(part)) part.replaceWith(replacement);
    }
  }
  setTimeout(poll, POLL_MS);
}

if (document.querySelector("[data-live]")) setTimeout(poll, POLL_MS);
