"use strict";

const ROWS = 100;
// One stored item for each question: two tabs cannot overwrite each other's labels.
const STORE = "credax-label-v1:";

const $ = (id) => document.getElementById(id);
const counted = (n, word) => `${n.toLocaleString("en")} ${word}${n === 1 ? "" : "s"}`;
const entries = Array.from(document.querySelectorAll("script.entry"), (element) => {
  element.remove();
  return JSON.parse(element.textContent);
});
const byKey = new Map(entries.map((entry) => [entry.key, entry]));
let matches = [];
let current = null;
let unsaved = false;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

async function unpack(entry) {
  const bytes = Uint8Array.from(atob(entry.packed), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

// Labels

function readLabels() {
  try {
    for (const entry of entries) entry.label = localStorage.getItem(STORE + entry.key);
  } catch {
    $("unsaved").hidden = false;
  }
}

function setLabel(entry, label) {
  entry.label = label;
  try {
    if (label) localStorage.setItem(STORE + entry.key, label);
    else localStorage.removeItem(STORE + entry.key);
  } catch {
    unsaved = true;
    $("unsaved").hidden = false;
  }
}

function showLabels() {
  const count = entries.filter((entry) => entry.label).length;
  $("download").disabled = !count;
  $("download").textContent = count ? `Download ${counted(count, "label")}` : "Download labels";
  // The rows stay as they are, so that labelling a question does not move the one after it.
  showRows($("list").children.length);
  if (!$("label")) return;
  for (const button of $("label").querySelectorAll("[data-answer]")) {
    button.setAttribute("aria-pressed", button.dataset.answer === current.label);
  }
  $("recorded").textContent = current.label ? `Recorded: ${current.label}` : "";
  $("clear").hidden = !current.label;
}

function labelCurrent(label) {
  setLabel(current, label);
  showLabels();
}

async function download() {
  const lines = [];
  for (const entry of entries.filter((entry) => entry.label)) {
    const { id, question, ...rest } = (await unpack(entry)).record;
    lines.push(`${JSON.stringify({ id, question, gold: entry.label, ...rest })}\n`);
  }
  const href = URL.createObjectURL(new Blob(lines, { type: "application/x-ndjson" }));
  Object.assign(document.createElement("a"), { href, download: "labels.jsonl" }).click();
  unsaved = false;
  tell("Fit on them with: credax fit RUN_DIR labels.jsonl --out calibration.json");
}

async function load(file) {
  const byId = new Map(entries.map((entry) => [entry.id, entry]));
  const found = [];
  let foreign = 0;
  for (const [index, line] of (await file.text()).split("\n").entries()) {
    if (!line.trim()) continue;
    let label;
    try {
      label = JSON.parse(line);
    } catch {}
    if (!["string", "number"].includes(typeof label?.gold)) {
      return tell(`Nothing was loaded: line ${index + 1} of ${file.name} is not a label.`);
    }
    const entry = byId.get(String(label.id));
    if (entry && (await unpack(entry)).record.question === label.question) {
      found.push([entry, String(label.gold)]);
    } else {
      foreign += 1;
    }
  }
  const clashes = found.filter(([entry, gold]) => entry.label && entry.label !== gold);
  for (const [entry, gold] of found) if (!entry.label) setLabel(entry, gold);
  const ids = clashes.slice(0, 5).map(([entry]) => entry.id);
  tell(
    `Loaded ${counted(found.length - clashes.length, "label")}.` +
      (foreign ? ` Skipped ${foreign} for questions that this report lacks.` : "") +
      (ids.length ? ` Kept your own where ${clashes.length} differ (${ids.join(", ")}).` : ""),
  );
  search();
  showLabels();
}

function tell(message) {
  Object.assign($("message"), { textContent: message, hidden: false });
}

// The list

const FILTERS = {
  review: (entry) => entry.review,
  open: (entry) => entry.review && !entry.label,
  accepted: (entry) => !entry.review,
  wrong: (entry) => entry.gold !== null && entry.answer !== entry.gold,
  failed: (entry) => entry.reasons.includes("error"),
  labelled: (entry) => entry.label,
  all: () => true,
};
const ORDERS = {
  doubt: (a, b) => a.confidence - b.confidence,
  sure: (a, b) => b.confidence - a.confidence,
  input: () => 0,
};

const folded = (text) => text.normalize("NFKC").toLowerCase().replace(/[‘’]/g, "'");

function searchable(entry) {
  const { id, group, question, answer, reasons, text } = entry;
  return (entry.searched ??= folded([id, group, question, answer, ...reasons, text].join(" ")));
}

function search() {
  const query = folded($("search").value).trim();
  const terms = Array.from(query.matchAll(/"([^"]+)"|\S+/g), (match) => match[1] ?? match[0]);
  const found = entries.filter((entry) => terms.every((term) => searchable(entry).includes(term)));
  const named = (entry) => folded(entry.id) === query;
  const order = ORDERS[$("order").value];
  matches = found.filter(FILTERS[$("filter").value]);
  matches.sort((a, b) => named(b) - named(a) || order(a, b));
  const others = found.length - matches.length;
  $("count").textContent = counted(matches.length, "question");
  $("widen").textContent = `Show ${others.toLocaleString("en")} more outside this filter`;
  $("widen").hidden = !terms.length || !others;
  $("scroller").scrollTop = 0;
  showRows(ROWS);
}

function row(entry) {
  const head = element("span", "head", element("b", "", entry.id));
  if (entry.label) head.append(element("span", "badge accept", `✓ ${entry.label}`));
  const pick = entry.answer === null ? "no pick" : `${entry.answer} (${entry.confidence.toFixed(2)})`;
  const verdict = [...new Set(entry.reasons)].join(", ") || "accepted";
  const start = element("span", "start", entry.question.slice(0, 200));
  const link = element("a", "", head, start, element("span", "dim", `${pick} · ${verdict}`));
  link.href = `#q=${entry.key}`;
  if (entry === current) link.setAttribute("aria-current", "true");
  return element("li", "", link);
}

function showRows(count) {
  $("list").replaceChildren(...matches.slice(0, count).map(row));
  $("more").hidden = matches.length <= count;
  const place = matches.indexOf(current);
  $("previous").disabled = place < 1;
  $("next").disabled = place + 1 >= matches.length;
}

// The open question

async function follow() {
  const entry = byKey.get(location.hash.replace("#q=", ""));
  document.body.classList.toggle("reading", Boolean(entry));
  if (entry) await show(entry);
  if (location.hash !== (entry ? `#q=${entry.key}` : "#queue")) return;
  $("queue").scrollIntoView();
  $("list").querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  if (entry) $("page").focus({ preventScroll: true });
}

async function show(entry) {
  show.latest = entry;
  const { page } = await unpack(entry);
  if (show.latest !== entry) return;
  current = entry;
  // The page was escaped when it was written, and the security policy runs no script in it.
  $("page").innerHTML = page;
  $("steps").hidden = false;
  $("detail").scrollTop = 0;
  if (matches.indexOf(entry) >= $("list").children.length) showRows(matches.indexOf(entry) + ROWS);
  showLabels();
}

function step(by) {
  const entry = matches[matches.indexOf(current) + by];
  if (entry) location.replace(`#q=${entry.key}`);
}

function light(node) {
  for (const lit of $("page").querySelectorAll(".lit")) lit.classList.remove("lit");
  if (node === undefined) return;
  for (const part of $("page").querySelectorAll(`[data-node="${node}"], [data-ends~="${node}"]`)) {
    part.classList.add("lit");
  }
}

$("search").oninput = $("filter").onchange = $("order").onchange = search;
$("widen").onclick = () => {
  $("filter").value = "all";
  search();
};
$("more").onclick = () => showRows($("list").children.length + ROWS);
$("download").onclick = download;
$("load").onclick = () => $("file").click();
$("file").onchange = async ({ target }) => {
  await load(target.files[0]);
  target.value = "";
};
$("back").onclick = () => (location.hash = "#queue");
$("previous").onclick = () => step(-1);
$("next").onclick = () => step(1);
$("page").onpointerover = ({ target }) => light(target.closest("[data-node]")?.dataset.node);
$("page").onclick = ({ target }) => {
  const button = target.closest("[data-answer], #clear");
  if (button) labelCurrent(button.dataset.answer ?? null);
};
$("page").onsubmit = (event) => {
  event.preventDefault();
  const typed = event.target.elements.other.value.trim();
  if (typed) labelCurrent(typed);
  event.target.reset();
  $("page").focus({ preventScroll: true });
};
addEventListener("keydown", ({ key, target, ctrlKey, metaKey, altKey }) => {
  if (ctrlKey || metaKey || altKey || target.matches("input, select")) return;
  if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
});
addEventListener("hashchange", follow);
addEventListener("storage", () => {
  if (!unsaved) readLabels();
  showLabels();
});
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

readLabels();
if (!entries.some(FILTERS.review)) $("filter").value = "all";
search();
showLabels();
if (matches.length) show(matches[0]);
follow();
