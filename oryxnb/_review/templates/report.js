// The viewer in a page without a kernel. Python has rendered and escaped every case, and computed what each link,
// filter, slice and tag selects. This script intersects those sets and shows the result.

const PAGE = 20;
const root = document.getElementById("viewer");
const find = (selector) => root.querySelector(selector);

// A line of JSON for each case, and a last line for the views and selections.
const packed = atob(document.getElementById("cases").textContent);
const bytes = new Uint8Array(packed.length);
for (let index = 0; index < packed.length; index++) bytes[index] = packed.charCodeAt(index); // Uint8Array.from is many times slower.
const unzipped = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
const cases = (await new Response(unzipped).text()).split("\n").map((line) => JSON.parse(line));
const { initialFilter, views, links, slices, tags, folding } = cases.pop();
const byCode = new Map(cases.map((item) => [item.code, item]));

// Predicates on a case's code or a row's index.
const everything = () => true;
const memberOf = (members) => Set.prototype.has.bind(new Set(members));
function bits(encoded) {
  const mask = atob(encoded);
  return (index) => Boolean((mask.charCodeAt(index >> 3) >> (index & 7)) & 1);
}

const emptyQuery = { filter: "all", search: "", deep: false, slice: "", tag: null, link: null };
let query = { ...emptyQuery, filter: initialFilter };
let [view, listing, position] = [views[0], null, 0];

function searchRows() {
  const needle = [...query.search.trim()].map((letter) => folding[letter] ?? letter).join("");
  if (!needle) return null;
  const texts = cases.flatMap((item) => (query.deep ? [...item.texts, ...item.transcripts] : item.texts));
  return memberOf(texts.flatMap(([rows, text]) => (text.includes(needle) ? rows : [])).filter(bits(view.rows)));
}

// Return the cases that match a filter, and a predicate for the rows that make them match.
function list(filter, searched) {
  const { link, slice, tag } = query;
  const rows = bits(filter.rows);
  const hasTag = tag === null ? null : bits(tag ? new Map(tags).get(tag) : filter.untagged);
  const caseTests = [bits(filter.cases), link && memberOf(link.cases), slice && bits(slices[slice])].filter(Boolean);
  const rowTests = [searched, hasTag && ((row) => rows(row) && hasTag(row))].filter(Boolean);
  const inLink = link?.rows.length ? memberOf(link.rows) : everything;
  return {
    cases: view.order
      .filter((code) => byCode.has(code) && caseTests.every((test) => test(code)))
      .map((code) => byCode.get(code))
      .filter((item) => rowTests.every((test) => item.repeats.flat().some(test))),
    rows: (row) => [rows, inLink, ...rowTests].every((test) => test(row)),
  };
}

function renderControls(listings) {
  for (const chip of root.querySelectorAll('[data-action^="filter:"]')) {
    const filter = chip.dataset.action.slice("filter:".length);
    chip.hidden = !(filter in listings);
    chip.setAttribute("aria-pressed", filter === query.filter);
    chip.querySelector("b").textContent = listings[filter]?.cases.length.toLocaleString("en");
  }
  root.classList.toggle("oryx-hide-marks", !view.marked || find('[data-action="highlight"]')?.checked === false);
  const { link } = query;
  find(".oryx-only").hidden = !link;
  if (!link) return;
  const included = link.cases.filter((code) => byCode.has(code)).length;
  const note = included < link.cases.length ? ` (this file holds ${included} of the ${link.cases.length})` : "";
  find(".oryx-only span").textContent = link.title + note;
}

function showRow(row) {
  const arm = find(`[data-row="${row}"]`)?.closest(".oryx-arm");
  if (!arm) return; // Of very many repeats, only the first are rendered.
  for (const chip of arm.querySelectorAll("[data-opens]")) chip.setAttribute("aria-pressed", +chip.dataset.opens === row);
  for (const call of arm.querySelectorAll("[data-row]")) call.hidden = +call.dataset.row !== row;
}

function renderCase() {
  const listed = listing.cases;
  const start = Math.floor(position / PAGE) * PAGE;
  const page = listed.slice(start, start + PAGE);
  const hadFocus = find(".oryx-list").contains(document.activeElement);
  find(".oryx-list").innerHTML = page
    .map((item, index) => `<button class="oryx-entry" data-action="open:${start + index}" aria-current="${start + index === position}">${item.entry}</button>`)
    .join("");
  const range = [start + 1, start + page.length, listed.length].map((number) => number.toLocaleString("en"));
  find(".oryx-range").textContent = listed.length ? `${range[0]} to ${range[1]} of ${range[2]}` : "0";
  find('[data-action="page:-1"]').disabled = start === 0;
  find('[data-action="page:1"]').disabled = start + PAGE >= listed.length;
  find('[data-part="case"]').innerHTML = listed[position]?.html ?? '<div class="oryx-muted oryx-empty">No case matches.</div>';
  root.querySelectorAll(".oryx-kind").forEach((label, index) => {
    label.textContent = view.kinds[page[index].code];
    label.className = `oryx-kind oryx-is-${label.textContent}`;
  });
  for (const part of root.querySelectorAll("[data-arm]")) {
    part.hidden = !part.dataset.arm.split(" ").some((arm) => view.arms.includes(+arm));
  }
  for (const repeats of listed[position]?.repeats ?? []) {
    const ranked = repeats.toSorted((a, b) => view.interest[b] - view.interest[a]);
    showRow(ranked.find(listing.rows) ?? ranked[0]);
  }
  const current = find('[aria-current="true"]');
  if (current) find(".oryx-list").scrollTop = current.offsetTop - find(".oryx-list").clientHeight / 2;
  if (hadFocus) (current ?? root).focus({ preventScroll: true });
}

function updateQuery(changes) {
  query = { ...query, ...changes };
  view = views[query.link?.view ?? 0];
  const searched = searchRows();
  const listings = Object.fromEntries(Object.entries(view.filters).map(([name, filter]) => [name, list(filter, searched)]));
  [listing, position] = [listings[query.filter], 0];
  renderControls(listings);
  renderCase();
}

function moveTo(index) {
  position = Math.max(Math.min(index, listing.cases.length - 1), 0);
  renderCase();
}

function follow(link) {
  for (const control of root.querySelectorAll("select, [type=search]")) control.value = "";
  updateQuery({ ...emptyQuery, deep: query.deep, filter: link.filter, link });
  root.scrollIntoView();
  root.focus({ preventScroll: true });
}

const CLICKS = {
  filter: (filter) => updateQuery({ filter }),
  widen: () => updateQuery({ link: null }),
  open: (index) => moveTo(+index),
  step: (by) => moveTo(position + +by),
  page: (by) => moveTo((Math.floor(position / PAGE) + +by) * PAGE),
  repeat: (_, chip) => showRow(+chip.dataset.opens),
  lead: (index) => follow(links[+index]),
  finding: (index) => follow(links[+index]),
};
const INPUTS = {
  search: ({ value }) => updateQuery({ search: value }),
  deep: ({ checked }) => updateQuery({ deep: checked }),
  slice: ({ value }) => updateQuery({ slice: value }),
  tagged: ({ value }) => updateQuery({ tag: value ? value.slice(1) : null }),
  highlight: ({ checked }) => root.classList.toggle("oryx-hide-marks", !checked || !view.marked),
  rendered: ({ checked }) => root.classList.toggle("oryx-show-rendered", checked),
};

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-action]");
  const [name, argument] = button?.dataset.action.split(":") ?? [];
  CLICKS[name]?.(argument, button);
});
root.addEventListener("input", ({ target }) => INPUTS[target.dataset.action]?.(target));
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("[type=search]")) return event.key === "Enter" && root.focus({ preventScroll: true });
  const shortcut = [...root.querySelectorAll("[data-keys]")].find((control) => control.dataset.keys === event.key);
  if (!shortcut) return;
  event.preventDefault();
  if (shortcut.matches("input")) shortcut.focus();
  else shortcut.click();
});
updateQuery({});
