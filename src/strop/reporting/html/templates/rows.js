// The list of rows. Its filters are stored in the URL fragment, so that Back and links restore them.
const { rows, armNames, verdictSplit, errorRowsByRule } = JSON.parse(getElement("row-data").textContent);
const PAGE_SIZE = 25;
const MAX_EXCERPT_CHARS = 500;
const filters = getElement("filters").elements;
let matchingRows = [];
let queryWords = [];
let isSplitExplicit = false; // whether the user chose the split, or the outcome filter implies it

const highlightMatches = (text) => {
  const offsets = [0, ...findMatches(text, queryWords).flat()];
  const segments = offsets.map((start, index) => text.slice(start, offsets[index + 1]));
  return segments.map((segment, index) => (index % 2 ? createElement("mark", {}, segment) : segment));
};

const renderContent = (text) => renderWithImages(text, highlightMatches);

// A long `text` is shown as an excerpt around the query's first match.
const createParagraph = (text, className = "") => {
  if (text.length <= MAX_EXCERPT_CHARS) return createElement("p", { className }, ...renderContent(text));
  const start = Math.max(0, (findMatches(text, queryWords)[0]?.[0] ?? 0) - MAX_EXCERPT_CHARS / 4);
  const end = start + MAX_EXCERPT_CHARS;
  const excerpt = `${start ? "… " : ""}${text.slice(start, end)}${end < text.length ? " … " : " "}`;
  const expandButton = createElement("button", { className: "link" }, "Show all");
  const paragraph = createElement("p", { className, tabIndex: -1 }, ...renderContent(excerpt), expandButton);
  expandButton.addEventListener("click", () => {
    paragraph.replaceChildren(...renderContent(text));
    paragraph.focus();
  });
  return paragraph;
};

const createField = (className, title, ...children) =>
  createElement("div", { className: `field ${className}` }, createElement("h4", {}, ...[title].flat()), ...children);

const createStepList = (steps) => {
  const items = steps.map(([name, inputs, output]) =>
    createElement("li", {}, createElement("b", {}, name), inputs && createParagraph(inputs, "muted"), output && createParagraph(output)));
  const open = findMatches(steps.flat().join("\n"), queryWords).length > 0;
  const title = `${steps.length} step${steps.length > 1 ? "s" : ""}`;
  return createElement("details", { open }, createElement("summary", {}, title), createElement("ol", {}, ...items));
};

const createResponseField = (response, armIndex) => {
  if (!response) return createField("", armNames[armIndex], createElement("p", { className: "muted" }, "Not run on this row."));
  return createField(
    response.status,
    `${armNames[armIndex]}: ${response.score}`,
    createParagraph(response.text || "(empty)"),
    ...[response.feedback, response.dimensions].map((text) => text && createParagraph(text, "muted")),
    response.steps && createStepList(response.steps),
  );
};

const createRowElement = (row) => {
  const severity = { fixed: "success", broken: "danger" }[row.change];
  const badge = severity && createElement("span", { className: `badge ${severity}` }, row.change);
  return createElement(
    "div",
    { className: "example" },
    createField("input", [`Row ${row.number}${row.split && `, ${row.split}`} `, badge], createParagraph(row.input)),
    row.target && createField("", "Target", createParagraph(row.target)),
    ...row.responses.map(createResponseField),
  );
};

const appendNextPage = () => {
  const list = getElement("row-list");
  list.append(...matchingRows.slice(list.children.length, list.children.length + PAGE_SIZE).map(createRowElement));
  const [renderedCount, totalCount] = [list.children.length, matchingRows.length];
  const hasMoreRows = renderedCount < totalCount;
  const noun = [filters.split.value, totalCount === 1 ? "row" : "rows"].join(" ").trim();
  getElement("row-count").textContent = `${totalCount.toLocaleString("en")} ${noun}${hasMoreRows ? `, ${renderedCount} shown` : ""}.`;
  // Hiding or disabling the button would drop the keyboard focus.
  getElement("show-more").textContent = hasMoreRows ? "Show more" : "No more rows";
  getElement("show-more").ariaDisabled = !hasMoreRows;
};

const applyFilters = () => {
  const query = parseQuery(filters.query.value);
  const sliceRowNumbers = filters.slice.value && new Set(errorRowsByRule[filters.slice.value]);
  queryWords = query.words;
  matchingRows = rows.filter(
    (row) => ["change", "split"].every((name) => ["", row[name]].includes(filters[name].value))
      && (!sliceRowNumbers || sliceRowNumbers.has(row.number))
      && matchesQuery(row, query),
  );
  getElement("row-list").replaceChildren();
  appendNextPage();
};

// The verdict counts the rows of one split, and so does the outcome filter until another is chosen.
const getImpliedSplit = () => (filters.change.value ? verdictSplit : "");

const writeFiltersToUrl = () => history.replaceState(null, "", `#rows?${new URLSearchParams(new FormData(getElement("filters")))}`);

// A fragment with a query sets the filters, an empty one clears them, and a section's keeps them.
const readFiltersFromUrl = () => {
  const [section, query] = location.hash.split("?");
  if (query === undefined && section) {
    if (section === "#rows") writeFiltersToUrl();
    return;
  }
  const parameters = new URLSearchParams(query);
  for (const control of filters) control.value = parameters.get(control.name) ?? "";
  isSplitExplicit = filters.split.value !== getImpliedSplit();
  applyFilters();
  if (query === undefined) return;
  // No element has this fragment as its id, so the browser neither scrolls nor moves the focus.
  getElement("rows").scrollIntoView();
  getElement("rows").querySelector("h2").focus({ preventScroll: true });
};

getElement("filters").addEventListener("input", ({ target }) => {
  isSplitExplicit ||= target === filters.split;
  if (!isSplitExplicit) filters.split.value = getImpliedSplit();
  applyFilters();
  writeFiltersToUrl();
});
getElement("filters").addEventListener("submit", (event) => event.preventDefault());
getElement("show-more").addEventListener("click", appendNextPage);
addEventListener("hashchange", readFiltersFromUrl);
// A link to the current fragment fires no hashchange, but must still scroll to the rows.
addEventListener("click", ({ target }) => target.hash === location.hash && readFiltersFromUrl());
applyFilters();
readFiltersFromUrl();
