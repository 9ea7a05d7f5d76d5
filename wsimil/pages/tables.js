"use strict";

// A cell sorts by its data-value if it has one, else by its text. Cells without a value come last either way.
function sortBy(heading) {
  const table = heading.closest("table");
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  const names = new Intl.Collator(undefined, { numeric: true });
  const keyOf = (row) => {
    const cell = row.cells[heading.cellIndex];
    return "value" in cell.dataset ? parseFloat(cell.dataset.value) : cell.textContent;
  };
  const rows = [...table.tBodies[0].rows].map((row) => [keyOf(row), row]);
  rows.sort(([a], [b]) => {
    if (typeof a === "string") return direction * names.compare(a, b);
    return Number.isNaN(a) - Number.isNaN(b) || direction * (a - b) || 0;
  });
  table.tBodies[0].append(...rows.map(([, row]) => row));
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = direction === 1 ? "ascending" : "descending";
}

function showHeatmap(row) {
  const figure = document.getElementById("picture");
  const image = figure.querySelector("img");
  document.querySelector("tr.chosen")?.classList.remove("chosen");
  row.classList.add("chosen");
  image.hidden = !row.dataset.picture;
  if (row.dataset.picture) image.src = row.dataset.picture;
  figure.querySelector("figcaption").textContent = row.dataset.caption;
}

for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
const slideRows = document.querySelectorAll("tr[data-caption]");
for (const row of slideRows) {
  row.addEventListener("focus", () => showHeatmap(row));
}
if (slideRows.length) {
  showHeatmap(slideRows[0]);
  const figure = document.getElementById("picture");
  figure.addEventListener("click", () => figure.classList.toggle("large"));
}
