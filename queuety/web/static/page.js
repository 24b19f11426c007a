// Keeps a page live, and spares it reloads. Every link and form also works without this.
"use strict";

const main = document.querySelector("main");
const banner = document.getElementById("alert");
const OFFLINE = "The server doesn't answer. Trying again.";
// Each region as the server last sent it. One that comes the same again is left alone,
// with whatever is typed in it.
const sent = new Map([...document.querySelectorAll("[data-live]")].map((e) => [e.id, e.outerHTML]));
let latestLoad = 0;
let picking = 0;

async function load({ onlyNews = false } = {}) {
  const url = new URL(location.href);
  if (onlyNews && main.dataset.seen) url.searchParams.set("seen", main.dataset.seen);
  const number = ++latestLoad;
  const response = await fetch(url, { headers: { Accept: "text/html" } });
  const html = await response.text();
  if (number !== latestLoad || response.status === 204) return;
  if (response.status === 401) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(html, "text/html");
  document.title = page.title;
  Object.assign(main.dataset, page.querySelector("main").dataset);
  const list = document.getElementById("timeline-scroll");
  const follows = list && list.scrollTop + list.clientHeight >= list.scrollHeight - 2;
  page.querySelectorAll("[data-live]").forEach(replace);
  if (follows && !document.querySelector(".entry[aria-current]")) {
    document.getElementById("timeline-scroll").scrollTop = 1e9;
  }
}

function replace(fresh) {
  const old = document.getElementById(fresh.id);
  if (!old || sent.get(fresh.id) === fresh.outerHTML) return;
  sent.set(fresh.id, fresh.outerHTML);
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const scrolled = [...old.querySelectorAll("[id]")].filter((e) => e.scrollTop || e.scrollLeft);
  const offsets = scrolled.map((e) => [e.id, e.scrollLeft, e.scrollTop]);
  for (const part of old.querySelectorAll("details[data-key]")) {
    fresh.querySelector(`[data-key="${part.dataset.key}"]`)?.toggleAttribute("open", part.open);
  }
  old.replaceWith(fresh);
  for (const [id, left, top] of offsets) document.getElementById(id)?.scrollTo(left, top);
  if (focused) twinOf(focused, fresh)?.focus({ preventScroll: true });
}

function twinOf(element, region) {
  const nameOf = (e) => e.id || e.getAttribute("href") || e.textContent;
  return [...region.querySelectorAll(element.localName)].find((e) => nameOf(e) === nameOf(element));
}

async function poll(round = 1) {
  const began = performance.now();
  if (!document.hidden && !picking && getSelection().isCollapsed) {
    // Now and then, fetch the whole page even if the run is unchanged, so that "5s ago" moves on.
    await load({ onlyNews: round % 30 !== 0 }).then(
      () => banner.textContent === OFFLINE && say(""),
      () => say(OFFLINE),
    );
  }
  // A page that is slow to make is asked for less often.
  setTimeout(poll, Math.max(main.dataset.poll, 4 * (performance.now() - began)), round + 1);
}

async function pick(link) {
  history.replaceState(null, "", link.getAttribute("href"));
  // The entry is marked before the server answers, so that quick presses of j and k each count.
  if (link.matches(".entry")) {
    document.querySelector(".entry[aria-current]")?.removeAttribute("aria-current");
    link.setAttribute("aria-current", "true");
  }
  picking++;
  await load().catch(() => say(OFFLINE));
  picking--;
  reveal();
}

// Scrolls the boxes, and never the page, to the picked entry and to where the run is.
function reveal() {
  const places = {
    "timeline-scroll": [".entry[aria-current]", ".entry:last-of-type"],
    "diagram-scroll": [".task-node.failed", ".task-node.active", ".node.waiting", ".node.active"],
  };
  for (const [id, selectors] of Object.entries(places)) {
    const box = document.getElementById(id);
    const target = selectors.map((each) => box?.querySelector(each)).find(Boolean);
    if (!target) continue;
    const [outer, inner] = [box, target].map((e) => e.getBoundingClientRect());
    if (inner.top < outer.top || inner.bottom > outer.bottom) {
      box.scrollTop += inner.top - outer.top - outer.height / 2;
    }
    if (inner.left < outer.left || inner.right > outer.right) {
      box.scrollLeft += inner.left - outer.left - outer.width / 2;
    }
  }
}

function step(direction) {
  const entries = [...document.querySelectorAll(".entries a")];
  const current = entries.findIndex((e) => e.hasAttribute("aria-current"));
  const next = current < 0 ? entries.at(direction > 0 ? 0 : -1) : entries[current + direction];
  if (!next) return;
  next.focus({ preventScroll: true });
  pick(next);
}

// A refusal is shown over the page, so that what was typed is still there.
async function submit(form, button) {
  button.disabled = true;
  try {
    const body = new URLSearchParams(new FormData(form));
    const response = await fetch(form.getAttribute("action"), { method: "POST", body });
    if (response.redirected) return location.assign(response.url);
    say((await response.json()).error.message);
  } catch {
    say("The server didn't answer. See whether it took effect before you try again.");
  }
  button.disabled = false;
}

function say(message) {
  banner.textContent = message;
}

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || "plain" in form.dataset) return;
  event.preventDefault();
  if (!form.dataset.confirm || confirm(form.dataset.confirm)) submit(form, event.submitter);
});

addEventListener("click", (event) => {
  if (event.target === banner) return say("");
  const link = event.target.closest("a[data-pick]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  pick(link);
});

addEventListener("keydown", (event) => {
  if (event.key === "Escape") return say("");
  const isTyping = event.target.matches("input, textarea, select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = {
    j: () => step(1),
    k: () => step(-1),
    "/": () => document.getElementById("find")?.focus(),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});

reveal();
if (main.dataset.poll) setTimeout(poll, main.dataset.poll);
