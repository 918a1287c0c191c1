const body = document.querySelector("#genes tbody");
const headings = [...document.querySelectorAll("#genes thead th")];
const rows = [...body.rows];
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

headings.forEach((heading, column) => heading.addEventListener("click", () => {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  headings.forEach((other) => (other.ariaSort = null));
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const keyed = rows.map((row) => {
    const cell = row.cells[column];
    return { row, key: cell.tagName === "TD" ? parseFloat(cell.textContent) : cell.textContent };
  });
  // Genes without a number stay last in either direction.
  keyed.sort((a, b) => typeof a.key === "string"
    ? sign * byName(a.key, b.key)
    : Number.isNaN(a.key) - Number.isNaN(b.key) || sign * (a.key - b.key));
  body.replaceChildren();
  keyed.forEach(({ row }) => body.append(row));
}));

document.querySelector("#filter").addEventListener("input", (event) => {
  const wanted = event.target.value.toLowerCase();
  rows.forEach((row) => (row.hidden = !row.textContent.toLowerCase().includes(wanted)));
});
