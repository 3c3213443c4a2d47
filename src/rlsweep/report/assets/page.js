// Wires up the page: figures, picks, sorting and copying.

/** For each panel on the page, a function that draws it again if it would look different. */
const panels = new WeakMap();

function startPanel(element) {
  const text = () => element.closest("figure").querySelector("script").textContent;
  const alone = ({ concat, columns, spacing, ...shared }) => ({ ...shared, ...concat[[...element.parentElement.children].indexOf(element)] });
  const redraw = chart(element, () => alone(JSON.parse(text())), (view) =>
    view.addEventListener("click", (_, item) => {
      const place = variants.findIndex(({ name }) => name === item?.datum?.variant);
      if (place >= 0) inPlace(element, () => setPicked([place], !picks.has(place)));
    }),
  );
  let drawn;
  panels.set(element, () => {
    const wanted = text() + (text().includes('"lookup"') ? [...picks].map(([place, style]) => [variants[place].name, style]) : "");
    if (wanted !== drawn) redraw();
    drawn = wanted;
  });
}

/** A pick changes the height of the explorer, and what was clicked must stay under the pointer. */
function inPlace(element, change) {
  const { top } = element.getBoundingClientRect();
  change();
  scrollBy(0, element.getBoundingClientRect().top - top);
}

document.addEventListener("change", ({ target }) => {
  if (target.dataset.variant) inPlace(target, () => setPicked([+target.dataset.variant], target.checked));
});
document.addEventListener("picks", () => {
  for (const element of document.querySelectorAll(".figures .chart")) {
    if (!panels.has(element)) startPanel(element);
    panels.get(element)();
  }
  for (const element of document.querySelectorAll("[data-variant]")) {
    const place = +element.dataset.variant;
    element.checked = element.classList.toggle("picked", picks.has(place));
    element.style.setProperty("--pick", picks.has(place) ? colourOf(place) : "");
  }
});

function sortBy(heading) {
  // A cell without a rank comes last either way.
  const rank = (row) => row.cells[heading.cellIndex].dataset.sort * (heading.ariaSort === "descending" ? -1 : 1);
  const body = heading.closest("table").tBodies[0];
  const rows = [...body.rows].sort((a, b) => isNaN(rank(a)) - isNaN(rank(b)) || rank(a) - rank(b));
  if (rows.some((row, n) => row !== body.rows[n])) body.append(...rows);
}

document.addEventListener("click", ({ target }) => {
  const heading = target.closest(".sortable th");
  if (!heading) return;
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : heading.classList.contains("n");
  for (const other of heading.parentElement.children) other.ariaSort = null;
  heading.ariaSort = descending ? "descending" : "ascending";
  sortBy(heading);
});

document.addEventListener("click", async ({ target: button }) => {
  if (!button.matches(".copy")) return;
  const yaml = button.parentElement.nextElementSibling;
  // The selection serves where the browser withholds its clipboard.
  getSelection().selectAllChildren(yaml);
  const copied = (await navigator.clipboard?.writeText(yaml.textContent).then(() => true, () => false)) || document.execCommand("copy");
  for (const other of document.querySelectorAll(".copy")) other.textContent = copied && other === button ? "Copied" : "Copy";
});

let explored;

/** Draws what the page now holds. A live page calls it again after each change. */
function showPage() {
  readData();
  for (const figure of document.querySelectorAll(".figures figure")) {
    offerToSave(figure, () => JSON.parse(figure.querySelector("script").textContent));
  }
  const form = document.getElementById("explorer");
  if (form && form !== explored) startExplorer((explored = form));
  document.dispatchEvent(new Event("picks"));
}

if (document.getElementById("data").textContent) showPage();
