// The viewer of a page that has no kernel. Python has drawn and escaped every case, and has worked out what each
// link, filter, slice and tag selects. This intersects those sets, and shows the result.

const PAGE = 20;
const root = document.getElementById("viewer");
const one = (selector) => root.querySelector(selector);

// A line of JSON for each case, and a last one for the whole.
const packed = atob(document.getElementById("cases").textContent);
const bytes = new Uint8Array(packed.length);
for (let at = 0; at < packed.length; at++) bytes[at] = packed.charCodeAt(at); // Uint8Array.from is many times slower.
const unzipped = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
const cases = (await new Response(unzipped).text()).split("\n").map((line) => JSON.parse(line));
const { opening, views, leads, slices, tags, folding } = cases.pop();
const byCode = new Map(cases.map((item) => [item.code, item]));

// Each of these gives a test of a case's code, or of a row's index.
const everything = () => true;
const among = (members) => Set.prototype.has.bind(new Set(members));
function bits(encoded) {
  const mask = atob(encoded);
  return (at) => Boolean((mask.charCodeAt(at >> 3) >> (at & 7)) & 1);
}

const widest = { filter: "all", search: "", deep: false, slice: "", tag: null, lead: null };
let query = { ...widest, filter: opening };
let [view, listing, place] = [views[0], null, 0];

function found() {
  const wanted = [...query.search.trim()].map((letter) => folding[letter] ?? letter).join("");
  if (!wanted) return null;
  const texts = cases.flatMap((item) => (query.deep ? [...item.texts, ...item.transcripts] : item.texts));
  return among(texts.flatMap(([rows, text]) => (text.includes(wanted) ? rows : [])).filter(bits(view.rows)));
}

// The cases under a filter, and the rows for which they are listed.
function list(filter, searched) {
  const { lead, slice, tag } = query;
  const rows = bits(filter.rows);
  const hasTag = tag === null ? null : bits(tag ? new Map(tags).get(tag) : filter.untagged);
  const ofCases = [bits(filter.cases), lead && among(lead.cases), slice && bits(slices[slice])].filter(Boolean);
  const ofRows = [searched, hasTag && ((row) => rows(row) && hasTag(row))].filter(Boolean);
  const counted = lead?.rows.length ? among(lead.rows) : everything;
  return {
    cases: view.order
      .filter((code) => byCode.has(code) && ofCases.every((test) => test(code)))
      .map((code) => byCode.get(code))
      .filter((item) => ofRows.every((test) => item.repeats.flat().some(test))),
    rows: (row) => [rows, counted, ...ofRows].every((test) => test(row)),
  };
}

function drawControls(listings) {
  for (const chip of root.querySelectorAll('[data-action^="filter:"]')) {
    const filter = chip.dataset.action.slice("filter:".length);
    chip.hidden = !(filter in listings);
    chip.setAttribute("aria-pressed", filter === query.filter);
    chip.querySelector("b").textContent = listings[filter]?.cases.length.toLocaleString("en");
  }
  root.classList.toggle("oryx-hide-marks", !view.marked || one('[data-action="highlight"]')?.checked === false);
  const { lead } = query;
  one(".oryx-only").hidden = !lead;
  if (!lead) return;
  const held = lead.cases.filter((code) => byCode.has(code)).length;
  const cut = held < lead.cases.length ? ` (this file holds ${held} of the ${lead.cases.length})` : "";
  one(".oryx-only span").textContent = lead.title + cut;
}

function showRow(row) {
  const arm = one(`[data-row="${row}"]`)?.closest(".oryx-arm");
  if (!arm) return; // Of very many repeats, only the first are drawn.
  for (const chip of arm.querySelectorAll("[data-opens]")) chip.setAttribute("aria-pressed", +chip.dataset.opens === row);
  for (const call of arm.querySelectorAll("[data-row]")) call.hidden = +call.dataset.row !== row;
}

function drawCase() {
  const listed = listing.cases;
  const start = Math.floor(place / PAGE) * PAGE;
  const page = listed.slice(start, start + PAGE);
  const hadFocus = one(".oryx-list").contains(document.activeElement);
  one(".oryx-list").innerHTML = page
    .map((item, at) => `<button class="oryx-entry" data-action="open:${start + at}" aria-current="${start + at === place}">${item.entry}</button>`)
    .join("");
  const range = [start + 1, start + page.length, listed.length].map((number) => number.toLocaleString("en"));
  one(".oryx-range").textContent = listed.length ? `${range[0]} to ${range[1]} of ${range[2]}` : "0";
  one('[data-action="page:-1"]').disabled = start === 0;
  one('[data-action="page:1"]').disabled = start + PAGE >= listed.length;
  one('[data-part="case"]').innerHTML = listed[place]?.html ?? '<div class="oryx-muted oryx-empty">No case matches.</div>';
  root.querySelectorAll(".oryx-kind").forEach((word, at) => {
    word.textContent = view.kinds[page[at].code];
    word.className = `oryx-kind oryx-is-${word.textContent}`;
  });
  for (const part of root.querySelectorAll("[data-arm]")) {
    part.hidden = !part.dataset.arm.split(" ").some((arm) => view.arms.includes(+arm));
  }
  for (const repeats of listed[place]?.repeats ?? []) {
    const ranked = repeats.toSorted((one, other) => view.interest[other] - view.interest[one]);
    showRow(ranked.find(listing.rows) ?? ranked[0]);
  }
  const current = one('[aria-current="true"]');
  if (current) one(".oryx-list").scrollTop = current.offsetTop - one(".oryx-list").clientHeight / 2;
  if (hadFocus) (current ?? root).focus({ preventScroll: true });
}

function narrow(changes) {
  query = { ...query, ...changes };
  view = views[query.lead?.view ?? 0];
  const searched = found();
  const listings = Object.fromEntries(Object.entries(view.filters).map(([name, filter]) => [name, list(filter, searched)]));
  [listing, place] = [listings[query.filter], 0];
  drawControls(listings);
  drawCase();
}

function moveTo(wanted) {
  place = Math.max(Math.min(wanted, listing.cases.length - 1), 0);
  drawCase();
}

function follow(lead) {
  for (const control of root.querySelectorAll("select, [type=search]")) control.value = "";
  narrow({ ...widest, deep: query.deep, filter: lead.filter, lead });
  root.scrollIntoView();
  root.focus({ preventScroll: true });
}

const CLICKS = {
  filter: (filter) => narrow({ filter }),
  widen: () => narrow({ lead: null }),
  open: (at) => moveTo(+at),
  step: (by) => moveTo(place + +by),
  page: (by) => moveTo((Math.floor(place / PAGE) + +by) * PAGE),
  repeat: (_, chip) => showRow(+chip.dataset.opens),
  lead: (at) => follow(leads[+at]),
  finding: (at) => follow(leads[+at]),
};
const INPUTS = {
  search: ({ value }) => narrow({ search: value }),
  deep: ({ checked }) => narrow({ deep: checked }),
  slice: ({ value }) => narrow({ slice: value }),
  tagged: ({ value }) => narrow({ tag: value ? value.slice(1) : null }),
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
  const keyed = [...root.querySelectorAll("[data-keys]")].find((control) => control.dataset.keys === event.key);
  if (!keyed) return;
  event.preventDefault();
  if (keyed.matches("input")) keyed.focus();
  else keyed.click();
});
narrow({});
