// Keeps the page current. Only what the server changed is touched, so what the reader did stays.

const POLL_MS = 1000;
/** For each node as it was served, the one on the page. */
const twins = new WeakMap();

function pair(served, shown) {
  twins.set(served, shown);
  served.childNodes.forEach((child, n) => pair(child, shown.childNodes[n]));
  return shown;
}

/** Tells siblings apart as others come, go and change places. */
function keyed(parent) {
  const counts = new Map();
  return new Map([...parent.childNodes].map((node) => {
    const name = node.querySelector?.(":scope > :is(h2, h3, td, th), :scope > summary > h2, :scope.pick > input");
    const label = node.id || (node.matches?.("option, optgroup, th") && (node.value ?? node.label ?? node.textContent));
    // A custom element builds its own inside, so it is replaced if it changes at all.
    const key = node.nodeName.includes("-") ? node.outerHTML : `${node.nodeName} ${label || name?.textContent || node.ariaLabel || ""}`;
    counts.set(key, (counts.get(key) ?? 0) + 1);
    return [`${key} ${counts.get(key)}`, node];
  }));
}

/** Makes on the page the changes that lead from `old` to `fresh`. */
function patch(old, fresh) {
  const shown = twins.get(old);
  twins.set(fresh, shown);
  if (fresh.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) shown.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    value === null ? shown.removeAttribute(name) : shown.setAttribute(name, value);
  }
  const [before, after] = [keyed(old), keyed(fresh)];
  for (const [key, child] of before) if (!after.has(key)) twins.get(child).remove();
  const kept = [...before.keys()].filter((key) => after.has(key));
  const reordered = [...after.keys()].filter((key) => before.has(key)).some((key, n) => key !== kept[n]);
  let previous = null;
  for (const [key, child] of after) {
    before.has(key) ? patch(before.get(key), child) : pair(child, document.importNode(child, true));
    const node = twins.get(child);
    const next = previous ? previous.nextSibling : shown.firstChild;
    if ((reordered || !before.has(key)) && node !== next) shown.insertBefore(node, next);
    previous = node;
  }
}

/** Returns a function that brings these elements up to date with some HTML. */
function updater(...selectors) {
  const empty = selectors.map((selector) => document.querySelector(selector).cloneNode(true));
  let served = empty.map((element, n) => (pair(element, document.querySelector(selectors[n])), element));
  return (html) => {
    const parsed = new DOMParser().parseFromString(html, "text/html");
    const fresh = selectors.map((selector, n) => parsed.querySelector(selector) ?? empty[n].cloneNode(true));
    fresh.forEach((element, n) => patch(served[n], element));
    served = fresh;
  };
}

const troubles = new Map();

function setTrouble(part, text) {
  troubles.set(part, text);
  const element = document.getElementById("trouble");
  const whole = [...new Set(troubles.values())].filter(Boolean).join("\n");
  if (element.textContent !== whole) element.textContent = whole;
  element.hidden = !whole;
  document.body.classList.toggle("stale", Boolean(troubles.get("progress")));
}

/** A new chart would end a drag. */
let pressed = false;
addEventListener("pointerdown", ({ button, target }) => (pressed = button === 0 && Boolean(target.closest(".chart"))), true);
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => (pressed = false), true);

/** Asks for a part again and again while the page can be seen, and shows it when it has changed. */
async function follow(part, show) {
  for (let version = ""; ; await new Promise((go) => setTimeout(go, POLL_MS))) {
    if (document.hidden || pressed) continue;
    let response, text;
    try {
      response = await fetch(part, { headers: { "If-None-Match": version } });
      text = await response.text();
    } catch {
      response = null;
    }
    // A later server has the same port and another address.
    if (!response || response.status === 404) {
      setTrouble(part, "rlsweep watch has stopped or is out of reach, so this page is no longer current. The run does not depend on it.");
      continue;
    }
    setTrouble(part, response.status < 400 ? "" : `This page is not current. ${text}`);
    if (response.status !== 200 || pressed) continue;
    version = response.headers.get("ETag");
    try {
      show(text);
    } catch (error) {
      console.error(error);
    }
  }
}

const showReport = updater("title", "header", "main", "body > footer", "#data");
follow("progress", updater("#progress"));
follow("report", (html) => {
  showReport(html);
  document.getElementById("updated").textContent = html && `The report below is as of ${new Date().toLocaleTimeString()}.`;
  if (!html) return;
  showPage();
  document.querySelectorAll(".sortable th[aria-sort]").forEach(sortBy);
});
