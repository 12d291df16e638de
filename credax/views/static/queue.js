// The list of questions: its search, filters, order and counts.

const ROWS = 100;
let found = []; // the entries that the search finds
let matches = []; // those of them that passed the filter, in order

// A reviewer's label overrules the run's gold.
const isWrong = (entry) => (entry.label ? entry.label !== entry.answer : entry.right === false);
const FILTERS = {
  review: (entry) => entry.review,
  open: (entry) => entry.review && !hasLabel(entry),
  accepted: (entry) => !entry.review,
  missed: (entry) => !entry.review && isWrong(entry),
  wrong: isWrong,
  failed: (entry) => entry.reasons.includes("error"),
  labelled: (entry) => entry.label,
  unsure: (entry) => entry.label === CANNOT_TELL,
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
  const named = (entry) => folded(entry.id) === query;
  const order = ORDERS[$("order").value];
  found = entries.filter((entry) => terms.every((term) => searchable(entry).includes(term)));
  matches = found.filter(FILTERS[$("filter").value]);
  matches.sort((a, b) => named(b) - named(a) || order(a, b));
  $("scroller").scrollTop = 0;
  showRows(ROWS);
  showCounts();
}

function showCounts() {
  const count = (filter) => found.filter(FILTERS[filter]).length;
  for (const option of $("filter").options) {
    option.dataset.words ??= option.text;
    option.text = `${option.dataset.words} (${count(option.value).toLocaleString("en")})`;
  }
  const shown = count($("filter").value);
  const others = found.length - shown;
  $("count").textContent = counted(shown, "question");
  $("widen").textContent = `Show ${others.toLocaleString("en")} more outside this filter`;
  $("widen").hidden = !$("search").value.trim() || !others;
}

function row(entry) {
  const head = element("span", "head", element("b", "", entry.id));
  if (entry.label) head.append(element("span", "badge accept", `✓ ${entry.label}`));
  if (entry.label === CANNOT_TELL) head.append(element("span", "badge", "can't tell"));
  const pick = entry.pick === null ? "no pick" : `${entry.pick} (${entry.confidence.toFixed(2)})`;
  const verdict = entry.reasons.join(", ") || "accepted";
  const start = element("span", "start", entry.preview);
  const link = element("a", "", head, start, element("span", "dim", `${pick} · ${verdict}`));
  link.href = address(`q=${entry.key}`);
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
