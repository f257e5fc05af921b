// A panel's menus. Menus with the same name are synchronized across the page.
"use strict";

const MAX_OPTIONS_WITHOUT_SEARCH = 30;
const MAX_LISTED_OPTIONS = 500;
const pageSelections = new Map(); // by menu name
const panelUpdaters = [];

function updatePanels() {
  for (const update of panelUpdaters) update();
}

function setSelection(name, value) {
  pageSelections.set(name, value);
  if (name === "Habitat") pageSelections.delete("Taxon");
  updatePanels();
}

function createMenu(name) {
  const select = createElement("select", { name });
  const search = createElement("input", { type: "search", placeholder: "Find", ariaLabel: `Find in ${name}` });
  const container = createElement("span", {}, [createElement("label", {}, [name, select]), search]);
  let options = [];
  let listed = [];
  let selected = null;

  // The option elements are replaced only if they are stale, because that resets the browser's type-ahead.
  function renderOptions() {
    const matches = options.filter(createMatcher(search.value)).slice(0, MAX_LISTED_OPTIONS);
    const offset = listed.length - matches.length; // 1 if a selection that is not a match was prepended
    const hasMatches = offset <= 1 && matches.every((text, index) => text === listed[index + offset]);
    if (!hasMatches || !listed.includes(selected)) {
      listed = matches.includes(selected) ? matches : [selected, ...matches];
      select.replaceChildren(...listed.map((text) => createElement("option", { textContent: text ?? "" })));
    }
    if (listed[select.selectedIndex] !== selected) select.selectedIndex = listed.indexOf(selected);
  }

  function update(newOptions, newSelected) {
    options = newOptions;
    selected = newSelected;
    container.hidden = options.length < 2;
    search.hidden = options.length <= MAX_OPTIONS_WITHOUT_SEARCH;
    renderOptions();
  }

  select.onchange = () => setSelection(name, listed[select.selectedIndex]);
  search.oninput = () => {
    const query = search.value.trim();
    const matches = query ? options.filter(createMatcher(query)) : [];
    const suffixMatch = matches.find((text) => normalizeText(text).endsWith(normalizeText(query)));
    if (matches.length) setSelection(name, suffixMatch ?? matches[0]);
    renderOptions();
  };
  return { container, update };
}

// Return a function that updates the panel's menus from `pageSelections`. Its result has:
//   rowIndices: the rows that pass the filters;
//   menuValues: the value of each of the panel's menus, which is its first option if the page's is not among them;
//   selections: `pageSelections`, overridden by `menuValues`.
function createMenus(container, panel) {
  const menus = new Map();
  const allIndices = getIndices(panel.columns?.[0].values ?? []);
  return () => {
    const selections = new Map(pageSelections);
    const menuValues = new Map();

    function updateMenu(name, options) {
      // A selected taxon without rows in this panel must give an empty chart, and not another taxon's.
      if (name === "Taxon" && pageSelections.has(name)) options = getUnique([...options, pageSelections.get(name)]);
      if (!options.includes(selections.get(name))) selections.set(name, options[0]);
      if (!menus.has(name)) {
        menus.set(name, createMenu(name));
        container.append(menus.get(name).container);
      }
      menus.get(name).update(options, selections.get(name));
      menuValues.set(name, selections.get(name));
    }

    let rowIndices = allIndices;
    for (const name of panel.filters ?? []) {
      const column = panel.columns.find((candidate) => candidate.name === name);
      updateMenu(name, getUnique(rowIndices.map((index) => getCell(column, index))));
      rowIndices = rowIndices.filter((index) => getCell(column, index) === selections.get(name));
    }
    for (const [name, options] of MENU_BUILDERS[panel.chart_type]?.(selections) ?? []) updateMenu(name, options);
    return { rowIndices, selections, menuValues };
  };
}
