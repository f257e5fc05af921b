// A searchable, sortable, paginated table.
"use strict";

const PAGE_SIZE = 12;

// Make `element` focusable, and click it on Enter or Space. Other keys keep their default action.
function enableKeyboardClick(element) {
  element.tabIndex = 0;
  element.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    element.click();
  });
  return element;
}

// Return the table's `render` function and its download functions by format.
function createTable(figure, panel) {
  const columns = panel.columns.filter((column) => !panel.filters?.includes(column.name));
  const textColumns = columns.filter((column) => column.levels);
  const getTextClassName = (column) => (column.name === panel.wrapped_column ? "wrapped" : "");
  const getClassName = (column) => (column.levels ? getTextClassName(column) : "number");
  const search = createElement("input", { type: "search", placeholder: "Search", ariaLabel: `Search ${panel.title}` });
  const headers = columns.map(createHeader);
  const body = createElement("tbody");
  const table = createElement("table", {}, [createElement("thead", {}, [createElement("tr", {}, headers)]), body]);
  const status = createElement("span");
  const previous = createElement("button", { textContent: "Previous", onclick: () => renderPage(pageIndex - 1) });
  const next = createElement("button", { textContent: "Next", onclick: () => renderPage(pageIndex + 1) });
  const pager = createElement("div", { className: "pager" }, [status, previous, next]);
  figure.querySelector(".view").append(search, createElement("div", { className: "scroller" }, [table]), pager);
  search.oninput = () => renderPage(0);
  let rows = [];
  let pageIndex = 0;
  let sortKey = null;

  function createHeader(column) {
    const header = createElement("th", { textContent: column.name, className: getClassName(column) });
    header.onclick = () => {
      sortKey = { name: column.name, sign: header.ariaSort === "ascending" ? -1 : 1 };
      for (const other of headers) other.removeAttribute("aria-sort");
      header.ariaSort = sortKey.sign > 0 ? "ascending" : "descending";
      renderPage(0);
    };
    return enableKeyboardClick(header);
  }

  function createRow(row) {
    const cells = columns.map((column) => {
      const value = row[column.name];
      const className = getClassName(column);
      return createElement("td", { textContent: formatValue(value), title: value ?? "", className });
    });
    if (!panel.selects) return createElement("tr", {}, cells);
    const className = row[panel.selects] === pageSelections.get(panel.selects) ? "selectable selected" : "selectable";
    const onclick = () => setSelection(panel.selects, row[panel.selects]);
    return enableKeyboardClick(createElement("tr", { className, onclick }, cells));
  }

  // Missing values sort last in both directions.
  function compareRows(firstRow, secondRow) {
    const first = firstRow[sortKey.name];
    const second = secondRow[sortKey.name];
    if (first === null || second === null) return (first === null) - (second === null);
    return sortKey.sign * (typeof first === "number" ? first - second : first.localeCompare(second));
  }

  function renderPage(requestedIndex) {
    const isMatch = createMatcher(search.value);
    const matches = rows.filter((row) => isMatch(textColumns.map((column) => row[column.name]).join("\n")));
    if (sortKey) matches.sort(compareRows);
    pageIndex = Math.max(0, Math.min(requestedIndex, Math.ceil(matches.length / PAGE_SIZE) - 1));
    const start = pageIndex * PAGE_SIZE;
    const end = Math.min(start + PAGE_SIZE, matches.length);
    const focusedIndex = [...body.rows].indexOf(document.activeElement);
    body.replaceChildren(...matches.slice(start, end).map(createRow));
    body.rows[focusedIndex]?.focus();
    status.textContent = matches.length ? `${start + 1}–${end} of ${formatValue(matches.length)} ` : "None ";
    previous.disabled = start === 0;
    next.disabled = end === matches.length;
    search.hidden = pager.hidden = rows.length > 0 && rows.length <= 5;
  }

  function render({ rowIndices }) {
    rows = buildRows(panel.columns, rowIndices);
    renderPage(pageIndex);
  }

  // The download ignores the filters.
  function downloadAllRows() {
    const allRows = buildRows(panel.columns, getIndices(panel.columns[0].values));
    downloadTsv(slugify(panel.title), pluck(panel.columns, "name"), allRows);
  }

  return { render, downloads: { TSV: downloadAllRows } };
}
