// The list of questions: its search, filters, order and counts.

const ROWS = 100;
let found = []; // the entries that the search finds
let matches = []; // those of them that passed the filter, in order
let terms = []; // of the search, as patterns

const FILTERS = {
  check: (entry) => entry.turn !== null && !hasLabel(entry),
  review: (entry) => entry.review && !hasLabel(entry),
  accepted: (entry) => !entry.review && !hasLabel(entry),
  missed: (entry) => !entry.review && isRight(entry) === false,
  wrong: (entry) => isRight(entry) === false,
  failed: (entry) => entry.failed,
  labelled: (entry) => labelOf(entry),
  unsure: (entry) => labelOf(entry) === CANNOT_TELL,
  all: () => true,
};
const ORDERS = {
  doubt: (a, b) => a.confidence - b.confidence,
  sure: (a, b) => b.confidence - a.confidence,
  input: () => 0,
};
const inTurn = (a, b) => a.turn - b.turn;
const check = entries.filter((entry) => entry.turn !== null).sort(inTurn);

// Typeset maths has its own minus and spacing, so a sign matches with or without spaces around it.
function pattern(term) {
  const parts = term.match(/[\p{L}\p{N}]+|\S/gu).map((part) => {
    const alike = ["'‘’", "-−"].find((signs) => signs.includes(part));
    return alike ? `[${alike}]` : part.replace(/[$()*+.?[\\\]^{|}]/, "\\$&");
  });
  return RegExp(parts.join("\\s*"), "giu");
}

function search() {
  const query = $("search").value.normalize("NFC").trim();
  const words = Array.from(query.matchAll(/"\s*([^"\s][^"]*)"|\S+/g), (each) => each[1] ?? each[0]);
  terms = words.map(pattern);
  const isNamed = (entry) => entry.id.toLowerCase() === query.toLowerCase();
  const isCheck = $("filter").value === "check";
  const order = isCheck ? inTurn : ORDERS[$("order").value];
  found = entries.filter((entry) => terms.every((term) => entry.text.search(term) >= 0));
  matches = found.filter(FILTERS[$("filter").value]);
  matches.sort((a, b) => isNamed(b) - isNamed(a) || order(a, b));
  $("order").hidden = isCheck;
  $("scroller").scrollTop = 0;
  showRows(ROWS);
}

// A hit may run across elements, as a phrase with a bold word does.
function hitsIn(root) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const pieces = [];
  let text = "";
  while (walker.nextNode()) {
    if (walker.currentNode.parentElement.closest(".latex, .source")) continue;
    pieces.push({ node: walker.currentNode, start: text.length });
    text += walker.currentNode.data;
  }
  const hits = terms.flatMap((term) => [...text.matchAll(term)]);
  return hits.map(({ 0: hit, index }) => {
    const first = pieces.findLast(({ start }) => start <= index);
    const last = pieces.findLast(({ start }) => start < index + hit.length);
    const range = new Range();
    range.setStart(first.node, index - first.start);
    range.setEnd(last.node, index + hit.length - last.start);
    return range;
  });
}

function markHits() {
  if (!CSS.highlights) return;
  const texts = terms.length ? document.querySelectorAll("#list .start, #page .rendered") : [];
  const hits = new Highlight();
  for (const range of [...texts].flatMap(hitsIn)) hits.add(range);
  CSS.highlights.set("hit", hits);
}

function showCounts() {
  const count = (filter) => found.filter(FILTERS[filter]).length;
  for (const option of $("filter").options) {
    option.dataset.words ??= option.text;
    option.text = `${option.dataset.words} (${count(option.value).toLocaleString("en")})`;
    // Until some pick is graded, "(0)" would say that none is wrong.
    if (["missed", "wrong"].includes(option.value) && entries.every((e) => isRight(e) === null)) {
      option.text = `${option.dataset.words} (needs labels)`;
    }
  }
  const shown = count($("filter").value);
  const others = found.length - shown;
  $("count").textContent = $("filter").value === "check" ? progress() : counted(shown, "question");
  $("widen").textContent = `Show ${others.toLocaleString("en")} more outside this filter`;
  $("widen").hidden = !terms.length || !others;
}

// Only labels that leave no gap in the random order count towards an estimate.
function progress() {
  const gap = check.findIndex((entry) => !hasLabel(entry));
  const [start, rest] = gap < 0 ? [check, []] : [check.slice(0, gap), check.slice(gap)];
  const done = run.checked + start.filter(labelOf).length;
  if (rest.some((entry) => entry.own)) {
    return `${done} checked. Later labels count once ${rest[0].id} has one, or Can't tell.`;
  }
  const wanted = Math.min(run.enough, run.checked + check.length);
  if (done < run.enough) return `${done} of ${wanted} checked. Skip none.`;
  return `${done} checked: enough for an estimate. More labels narrow it.`;
}

function row(entry) {
  const head = element("span", "head", element("b", "", entry.id));
  const badge = (kind, words) => head.append(element("span", `badge ${kind}`, words));
  if (entry.draft && entry !== current) badge("review", `not saved: ${entry.draft}`);
  else if (hasLabel(entry)) badge("labelled", readable(entry, labelOf(entry)) || "can't tell");
  else if (entry.gold !== null) badge("", `gold: ${entry.gold}`);
  const grade = { true: "✓ ", false: "✗ " }[isRight(entry)] ?? "";
  const confidence = entry.confidence.toFixed(2);
  const pick = entry.pick === null ? "no pick" : `${readable(entry, entry.pick)} (${confidence})`;
  const verdict = hasLabel(entry) ? "labelled" : entry.reasons || "accepted";
  const start = element("span", "start", entry.preview);
  const link = element("a", "", head, start, element("span", "dim", `${grade}${pick} · ${verdict}`));
  link.href = address(`q=${entry.key}`);
  // The list is one stop for Tab. The keys j and k move inside it.
  link.tabIndex = entry === (matches.includes(current) ? current : matches[0]) ? 0 : -1;
  if (entry === current) link.setAttribute("aria-current", "true");
  return element("li", "", link);
}

function showRows(count) {
  $("list").replaceChildren(...matches.slice(0, count).map(row));
  $("more").hidden = matches.length <= count;
  const place = matches.indexOf(current);
  $("previous").disabled = place < 1;
  $("next").disabled = place + 1 >= matches.length;
  showCounts();
  markHits();
}
