// The pages work without this. It adds the keyboard, the choice of theme, and parts that load late.
"use strict";

const root = document.documentElement;
const all = (selector) => [...document.querySelectorAll(selector)];
if (localStorage.theme) root.dataset.theme = localStorage.theme;

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  root.dataset.theme = next;
  if (next === system) localStorage.removeItem("theme");
  else localStorage.theme = next;
}

// Moves among the rows. Up and down go to the next in the same column of a gallery.
function move(step, vertically) {
  const rows = all("[data-row]");
  const from = rows.indexOf(document.activeElement);
  const left = (row) => Math.round(row.getBoundingClientRect().left);
  let to = from < 0 ? 0 : from + step;
  while (vertically && rows[to] && left(rows[to]) !== left(rows[from])) to += step;
  rows[to]?.focus({ preventScroll: true });
  rows[to]?.closest("li, tr").scrollIntoView({ block: "nearest" });
}

const ARROWS = { ArrowLeft: [-1], ArrowRight: [1], ArrowUp: [-1, true], ArrowDown: [1, true] };

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.metaKey || ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph"))) return;
  if (target.matches("input, select, audio, video")) {
    if (key === "Escape") target.blur();
    return;
  }
  const onRow = target.matches("[data-row]");
  const bound = all("[data-key]").find((element) => element.dataset.key === key);
  const scrolls = target.closest("table") && !ARROWS[key]?.[1];
  if (bound?.matches("input")) {
    bound.focus();
    bound.select();
  } else if (bound) bound.click();
  else if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else if (onRow && key in ARROWS && !scrolls) move(...ARROWS[key]);
  else if (onRow && key === "m") target.closest("li, tr").querySelector(".like")?.click();
  else return;
  event.preventDefault();
});

// Leaves empty fields out of the address, which people will copy.
addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "get") return;
  event.preventDefault();
  const kept = [...form.elements].filter((field) => field.name && (field.value || field.type === "hidden"));
  const query = new URLSearchParams(kept.map((field) => [field.name, field.value]));
  location.assign(`${form.getAttribute("action")}?${query}`);
});

// A name that is picked from the list of refs needs no Enter.
addEventListener("input", (event) => {
  const picked = !event.inputType || event.inputType === "insertReplacementText";
  if (event.target.matches("[list], .tools select") && picked) event.target.form.requestSubmit();
});

// An address made from this page's own may hold a password, which fetch() refuses.
const get = (address) => fetch(new URL(address, location.origin + location.pathname));

addEventListener(
  "error",
  async ({ target }) => {
    if (!target.matches?.("img.picture")) return;
    const note = Object.assign(document.createElement("span"), { className: "value error" });
    note.textContent = `${target.alt}: cannot be shown`;
    target.replaceWith(note);
    const response = await get(target.getAttribute("src"));
    if (!response.ok) note.textContent = `${target.alt}: ${await response.text()}`;
  },
  true,
);

// Images of a few pixels, as in many data sets, are enlarged without blurring.
document.addEventListener(
  "load",
  ({ target }) => {
    if (!target.matches?.("img.picture")) return;
    target.classList.toggle("tiny", Math.max(target.naturalWidth, target.naturalHeight) <= 64);
  },
  true,
);

async function load(holder) {
  holder.ariaBusy = "true";
  try {
    const response = await get(holder.querySelector("a").getAttribute("href"));
    const part = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("part");
    if (part) holder.replaceChildren(part);
  } finally {
    holder.ariaBusy = null;
  }
}

// A row's page steps through the rows of the list that it was opened from.
function linkNeighbours() {
  const here = (address) => new URL(address, location).search;
  if (document.querySelector("[data-rows]")) {
    const rows = all("[data-row]").map((row) => row.getAttribute("href"));
    sessionStorage.list = JSON.stringify({ address: location.pathname + location.search, rows });
  }
  const nav = document.getElementById("neighbours");
  const { address, rows = [] } = JSON.parse(sessionStorage.list ?? "{}");
  const at = rows.findIndex((row) => here(row) === location.search);
  if (!nav || at < 0) return;
  nav.hidden = false;
  document.getElementById("up").href = address;
  [rows[at - 1], rows[at + 1]].forEach((row, side) => {
    if (row) nav.children[side].href = row;
    else nav.children[side].classList.add("off");
  });
}

addEventListener("DOMContentLoaded", () => {
  document.getElementById("theme").addEventListener("click", switchTheme);
  for (const field of all("[aria-invalid]")) {
    const at = document.getElementById(`${field.name}-mistake`).dataset.at;
    const caret = at ? [...field.value].slice(0, at).join("").length : field.value.length;
    field.setSelectionRange(caret, caret);
  }
  all("[data-load]").forEach(load);
  linkNeighbours();
});
