// The viewer of a page that has no kernel. Python has drawn and escaped every case; this picks which to show.

const PAGE = 20;
const root = document.getElementById("viewer");
const one = (selector) => root.querySelector(selector);

// A line of JSON for each case, and a last one for the whole.
const packed = atob(document.getElementById("cases").textContent);
const bytes = new Uint8Array(packed.length);
for (let at = 0; at < packed.length; at++) bytes[at] = packed.charCodeAt(at); // Uint8Array.from is many times slower.
const unzipped = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
const cases = (await new Response(unzipped).text()).split("\n").map((line) => JSON.parse(line));
const { leads, opening } = cases.pop();
cases.sort((one, other) => one.place - other.place);

const widest = { filter: "all", search: "", slice: "", tag: null, lead: null };
let query = { ...widest, filter: opening };
let [listed, place] = [[], 0];

const ENTITIES = { "&lt;": "<", "&gt;": ">", "&#34;": '"', "&quot;": '"', "&#39;": "'", "&amp;": "&" };
function textOf(item) {
  const untagged = () => item.html.replace(/<\/?(ins|del)>/g, "").replace(/<[^>]*>/g, "\n");
  return (item.text ??= untagged().replace(/&#?\w+;/g, (entity) => ENTITIES[entity] ?? entity).toLowerCase());
}

// Each case has, under each filter that takes it in, the tags for which it is listed there.
function matches(item, filter) {
  const wanted = query.search.trim().toLowerCase();
  return (
    filter in item.filters &&
    (query.tag === null || item.filters[filter].includes(query.tag)) &&
    (query.slice === "" || item.slices.includes(+query.slice)) &&
    (!query.lead || query.lead.kept.has(item.code)) &&
    (!wanted || textOf(item).includes(wanted))
  );
}

function drawControls() {
  for (const chip of root.querySelectorAll('[data-action^="filter:"]')) {
    const filter = chip.dataset.action.slice("filter:".length);
    chip.setAttribute("aria-pressed", filter === query.filter);
    chip.querySelector("b").textContent = cases.filter((item) => matches(item, filter)).length.toLocaleString("en");
  }
  const { lead } = query;
  one(".oryx-only").hidden = !lead;
  if (!lead) return;
  const held = cases.filter((item) => lead.kept.has(item.code)).length;
  const cut = held < lead.cases.length ? ` (this file holds ${held} of the ${lead.cases.length})` : "";
  one(".oryx-only span").textContent = lead.title + cut;
}

function drawCase() {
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
  const arms = query.lead?.arms ?? [];
  for (const arm of root.querySelectorAll("[data-arm]")) arm.hidden = arms.length > 0 && !arms.includes(+arm.dataset.arm);
  const current = one('[aria-current="true"]');
  if (current) one(".oryx-list").scrollTop = current.offsetTop - one(".oryx-list").clientHeight / 2;
  if (hadFocus) (current ?? root).focus({ preventScroll: true });
}

function narrow(changes) {
  query = { ...query, ...changes };
  [listed, place] = [cases.filter((item) => matches(item, query.filter)), 0];
  drawControls();
  drawCase();
}

function moveTo(wanted) {
  place = Math.max(Math.min(wanted, listed.length - 1), 0);
  drawCase();
}

function follow(lead) {
  for (const control of root.querySelectorAll("select, [type=search]")) control.value = "";
  narrow({ ...widest, lead: { ...lead, kept: new Set(lead.cases) } });
  root.scrollIntoView();
  root.focus({ preventScroll: true });
}

function showRepeat(chip) {
  const rep = chip.dataset.action.split(":")[2];
  for (const other of chip.parentElement.children) other.setAttribute("aria-pressed", other === chip);
  for (const call of chip.closest("[data-arm]").querySelectorAll("[data-rep]")) call.hidden = call.dataset.rep !== rep;
}

const CLICKS = {
  filter: (filter) => narrow({ filter }),
  widen: () => narrow({ lead: null }),
  open: (at) => moveTo(+at),
  step: (by) => moveTo(place + +by),
  page: (by) => moveTo((Math.floor(place / PAGE) + +by) * PAGE),
  repeat: (_, chip) => showRepeat(chip),
  lead: (at) => follow(leads[+at]),
  finding: (at) => follow(leads[+at]),
};
const INPUTS = {
  search: ({ value }) => narrow({ search: value }),
  slice: ({ value }) => narrow({ slice: value }),
  tagged: ({ value }) => narrow({ tag: value ? value.slice(1) : null }),
  highlight: ({ checked }) => root.classList.toggle("oryx-hide-marks", !checked),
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
  if (event.target.matches("select, [type=search]")) return event.key === "Enter" && root.focus({ preventScroll: true });
  const keyed = [...root.querySelectorAll("[data-keys]")].find((control) => control.dataset.keys === event.key);
  if (!keyed) return;
  event.preventDefault();
  if (keyed.matches("input")) keyed.focus();
  else keyed.click();
});
narrow({});
