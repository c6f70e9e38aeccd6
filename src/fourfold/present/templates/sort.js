const words = new Intl.Collator(undefined, { numeric: true });

// A number may have marks round it, as in "~0.5", "<0.001", "1,200", "12%" and "0.1 to 0.2".
const numberIn = (text) => parseFloat(text.replace(/[~<,]/g, "").replace("inf", "Infinity"));

function sortBy(head) {
  const rising = head.getAttribute("aria-sort") !== "ascending";
  for (const other of head.parentNode.cells) other.removeAttribute("aria-sort");
  head.setAttribute("aria-sort", rising ? "ascending" : "descending");
  const body = head.closest("table").tBodies[0];
  const rows = Array.from(body.rows, (row) => {
    const text = row.cells[head.cellIndex].textContent;
    return { row, text, number: head.classList.contains("word") ? NaN : numberIn(text) };
  });
  // Undefined values go last in both directions.
  rows.sort((a, b) =>
    isNaN(a.number) - isNaN(b.number) ||
    (rising ? 1 : -1) * (a.number - b.number || words.compare(a.text, b.text)));
  body.append(...rows.map((each) => each.row));
}

for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortBy(button.parentNode));
}
