// Comforts only: every page works without this file.
"use strict";

const POLL_MILLISECONDS = 1000;

// Elements marked data-watched follow the server. Once one is no longer marked, so does the page.
async function watch() {
  const watched = [...document.querySelectorAll("[data-watched]")];
  if (!watched.length) return;
  const reply = document.hidden ? null : await fetch(location.href).catch(() => null);
  if (reply?.redirected || reply?.status === 404) return location.reload();
  if (reply?.ok) {
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    const fresh = watched.map((old) => page.querySelector(`#${old.id}[data-watched]`));
    if (fresh.includes(null)) {
      const ticked = [...document.querySelectorAll("[name=run]:checked")].map((box) => box.value);
      document.querySelector("main").replaceWith(page.querySelector("main"));
      for (const box of document.querySelectorAll("[name=run]")) box.checked = ticked.includes(box.value);
    } else {
      watched.forEach((old, place) => old.isEqualNode(fresh[place]) || old.replaceWith(fresh[place]));
    }
  }
  setTimeout(watch, POLL_MILLISECONDS);
}
setTimeout(watch, POLL_MILLISECONDS);

// A second click must not start a second run.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) event.preventDefault();
  else if (form.method === "post") form.ariaBusy = "true";
});
addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});

// A browser that is refused in mid-upload shows its own error page, so say it sooner.
document.addEventListener("change", ({ target }) => {
  if (!target.dataset.limit) return;
  const isLarge = target.files[0]?.size > Number(target.dataset.limit);
  target.setCustomValidity(isLarge ? "This file is over the limit. Zip it, or send it in parts." : "");
});

document.addEventListener("click", async ({ target }) => {
  if (!target.dataset.copy) return;
  const source = document.getElementById(target.dataset.copy);
  getSelection().selectAllChildren(source);
  // Plain HTTP has no clipboard, and leaves the key selected instead.
  await navigator.clipboard?.writeText(source.textContent);
  target.textContent = navigator.clipboard ? "Copied" : "Selected";
});

// Reloading must not create another key, nor repeat a message.
const address = new URL(location);
if (document.querySelector("[data-shown-once]") || address.searchParams.has("done")) {
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}
