// The bar under the open question. Only a click or Enter records a label: other keys go to its box.

const MOST_CLASSES = 24; // buttons; with more classes than this, the box searches them
// A second tap this soon and this near is the same gesture, whatever has moved under the finger.
const DOUBLE_TAP = { milliseconds: 500, pixels: 16 };
const changes = []; // each with the label `before` it, for Undo
let lastTap = null;
let classesShown = null; // what the class buttons were made for

const typed = () => $("typed").value.trim();

function record(label) {
  if (current.own !== label) changes.push({ entry: current, before: current.own });
  setLabel(current, label);
  dropTyped();
}

function undo() {
  const { entry, before } = changes.pop() ?? {};
  if (!entry) return;
  setLabel(entry, before);
  if (entry === current) dropTyped();
  else openEntry(entry);
}

function dropTyped() {
  $("typed").value = current.draft = "";
  $("page").focus({ preventScroll: true });
  showLabels();
}

// In a set, a name joins the label or leaves it. Without its last member, the label is cleared.
function choose(name) {
  const form = formOf(current, opened);
  if (!form.isSet) return record(name);
  const before = membersOf(labelOf(current) ?? "", form);
  const after = before.includes(name) ? before.filter((each) => each !== name) : [...before, name];
  record(after.length ? spelt(after, form) : null);
}

function saveTyped() {
  if (!typed()) return;
  if (typed() === "?") return record(CANNOT_TELL);
  const form = formOf(current, opened);
  const name = named(typed(), form);
  if (name) return choose(name);
  const { label, problem } = asLabel(typed(), form);
  // Where the box searches the classes, a part of a name is not yet a label.
  const isSearch = !form.texts && (problem || form.names.length > MOST_CLASSES);
  const completions = isSearch ? matchingClasses(form) : [];
  if (completions.length === 1) {
    $("typed").value = current.draft = completions[0];
    warn(`Press Enter again to record “${completions[0]}”.`);
  } else if (problem) warn(`Not recorded: ${problem}`);
  else if (completions.length) warn("Not recorded: choose one of the classes that match.");
  else record(label);
}

// Whether the box is empty. What stands in it is neither recorded nor dropped in silence.
function isSettled() {
  if (!current || !typed()) return true;
  warn(`“${typed().slice(0, 60)}” is not recorded. Save it, or press Escape.`);
  return false;
}

function warn(words) {
  $("recorded").replaceChildren(element("span", "down", words));
}

function matchingClasses({ names }) {
  const words = typed().toLowerCase();
  const found = names.filter((name) => name.toLowerCase().includes(words));
  return found.sort((a, b) => a.length - b.length);
}

// Few classes keep their places from question to question. Of many, the box finds the rest.
function showClasses(form, chosen) {
  let names = form.names;
  if (names.length > MOST_CLASSES) {
    const given = [...current.answers.keys()].flatMap((answer) => membersOf(answer, form));
    const likely = new Set([...given, ...chosen]);
    names = (typed() ? matchingClasses(form) : [...likely]).slice(0, MOST_CLASSES);
  }
  if (classesShown === (classesShown = JSON.stringify([current.key, names]))) return;
  const buttons = names.map((name) => {
    const button = Object.assign(element("button", "", name), { type: "button" });
    button.dataset.name = name;
    return button;
  });
  $("names").replaceChildren(...buttons);
}

function labelInWords(entry) {
  if (!hasLabel(entry)) return "";
  const label = readable(entry, labelOf(entry));
  const state = entry.own === null ? "Kept in the run" : "Recorded";
  if (label === CANNOT_TELL) return `${state}: can't tell`;
  if (isRight(entry) === null) return `${state} as typed: ${label}. credax label will read it.`;
  return `${state}: ${label}. The pick is ${isRight(entry) ? "right" : "wrong"}.`;
}

function openBar() {
  const { names, texts, isSet } = formOf(current, opened);
  $("choices").innerHTML = opened.buttons;
  classesShown = null;
  $("caption").textContent = isSet ? "Every right answer" : "Right answer";
  $("typed").value = current.draft ?? "";
  $("typed").placeholder = texts ? "a letter" : names.length ? "find a class" : "other answer";
}

function showBar() {
  const [form, label] = [formOf(current, opened), labelOf(current)];
  const chosen = membersOf(label ?? "", form);
  if (!form.texts) showClasses(form, chosen);
  for (const button of $("label").querySelectorAll("[data-answer], [data-name]")) {
    const { answer, name } = button.dataset;
    button.setAttribute("aria-pressed", answer === label || chosen.includes(name));
  }
  $("recorded").textContent = typed() ? "Enter saves it, Escape drops it." : labelInWords(current);
  $("undo").disabled = !changes.length;
  $("clear").disabled = current.own === null;
}

// Sees every click first, since a double tap may begin on the list and end on the bar.
function ignoreSecondTap(event) {
  if (!event.detail) return; // made by a key
  const { timeStamp, clientX, clientY } = event;
  const isSecond =
    lastTap &&
    timeStamp - lastTap.timeStamp < DOUBLE_TAP.milliseconds &&
    Math.hypot(clientX - lastTap.clientX, clientY - lastTap.clientY) < DOUBLE_TAP.pixels;
  lastTap = event;
  if (!isSecond || !event.target.closest("#label button:not(#next, #previous)")) return;
  event.preventDefault();
  event.stopPropagation();
  $("page").focus({ preventScroll: true });
}

addEventListener("click", ignoreSecondTap, { capture: true });
addEventListener("keydown", () => (lastTap = null));
$("label").onclick = ({ target }) => {
  const { answer, name } = target.closest("button")?.dataset ?? {};
  if (name !== undefined) choose(name);
  else if (answer !== undefined) record(answer);
};
$("label").onsubmit = (event) => {
  event.preventDefault();
  saveTyped();
};
$("typed").oninput = () => {
  current.draft = typed();
  showBar();
};
$("undo").onclick = undo;
$("clear").onclick = () => record(null);
