// Wires up the page: figures, picks, sorting and copying.

for (const figure of document.querySelectorAll(".figures figure")) {
  const text = figure.querySelector("script").textContent;
  figure.querySelectorAll(".chart").forEach((element, panel) => {
    const alone = ({ concat, columns, spacing, ...shared }) => ({ ...shared, ...concat[panel] });
    const redraw = chart(element, () => alone(JSON.parse(text)), (view) =>
      view.addEventListener("click", (_, item) => {
        const place = variants.findIndex(({ name }) => name === item?.datum?.variant);
        if (place >= 0) setPicked([place], !picks.has(place));
      }),
    );
    if (text.includes('"lookup"')) document.addEventListener("picks", redraw);
  });
  offerToSave(figure, () => ({ ...JSON.parse(text), title: figure.querySelector("h3")?.textContent }));
}

document.addEventListener("change", ({ target }) => {
  if (target.dataset.variant) setPicked([+target.dataset.variant], target.checked);
});
document.addEventListener("picks", () => {
  for (const element of document.querySelectorAll("[data-variant]")) {
    const place = +element.dataset.variant;
    element.checked = element.classList.toggle("picked", picks.has(place));
    element.style.setProperty("--pick", picks.has(place) ? colourOf(place) : "");
  }
});

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.onclick = () => {
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : heading.classList.contains("n");
    for (const other of heading.parentElement.children) other.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
    // A cell without a rank comes last either way.
    const rank = (row) => row.cells[heading.cellIndex].dataset.sort * (descending ? -1 : 1);
    const body = heading.closest("table").tBodies[0];
    body.append(...[...body.rows].sort((a, b) => isNaN(rank(a)) - isNaN(rank(b)) || rank(a) - rank(b)));
  };
}

for (const button of document.querySelectorAll(".copy")) {
  button.onclick = async () => {
    const yaml = button.parentElement.nextElementSibling;
    // The selection serves where the browser withholds its clipboard.
    getSelection().selectAllChildren(yaml);
    await navigator.clipboard?.writeText(yaml.textContent).then(() => (button.textContent = "Copied"), () => {});
  };
}

if (explorer) startExplorer(document.getElementById("explorer"));
setPicked([...variants.keys()].filter((place) => variants[place].picked), true);
