// The theme switch, the filter of the index, and links into folded turns. Every page can be read without it.
"use strict";

/** Storage can be forbidden on a page that is opened from disk. @param {string} [choice] */
function applyTheme(choice) {
  try {
    if (choice) localStorage.setItem("theme", choice);
    choice ??= localStorage.getItem("theme") ?? undefined;
  } catch {
    // The choice then lasts for this page only.
  }
  if (choice) document.documentElement.dataset.theme = choice;
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  applyTheme((document.documentElement.dataset.theme ?? system) === "dark" ? "light" : "dark");
}

/** Shows the rows that hold every word. The words are kept in the address. @param {HTMLInputElement} input */
function startFilter(input) {
  const rows = [...document.querySelectorAll("a.row")].filter((row) => row instanceof HTMLElement);
  const texts = rows.map((row) => `${row.textContent} ${row.dataset.session}`.toLowerCase());
  const apply = () => {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    rows.forEach((row, index) => (row.hidden = !words.every((word) => texts[index].includes(word))));
    document.body.classList.toggle("filtered", words.length > 0);
    const shown = rows.filter((row) => !row.hidden).length;
    document.getElementById("shown")?.replaceChildren(words.length > 0 ? `${shown} of ${rows.length}` : "");
  };
  input.value = new URLSearchParams(location.hash.slice(1)).get("q") ?? "";
  input.addEventListener("input", apply);
  input.addEventListener("change", () => history.replaceState(null, "", `#${new URLSearchParams({ q: input.value })}`));
  apply();
}

function revealTarget() {
  const target = document.getElementById(location.hash.slice(1));
  const onward = target?.querySelector("a.onward");
  if (onward instanceof HTMLAnchorElement) return location.replace(onward.href);
  target?.closest("details")?.setAttribute("open", "");
  target?.scrollIntoView();
}

applyTheme();
addEventListener("hashchange", revealTarget);
addEventListener("DOMContentLoaded", () => {
  document.getElementById("theme")?.addEventListener("click", switchTheme);
  const input = document.querySelector("input#filter");
  if (input instanceof HTMLInputElement) startFilter(input);
  else if (location.hash) revealTarget();
});
