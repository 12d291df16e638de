// Labels: kept in the browser, shown in the label bar, downloaded and loaded.

// One stored item for each question: two tabs cannot overwrite each other's labels.
const STORE = "credax-label-v1:";
let unsaved = false;

const hasLabel = (entry) => entry.label !== null;

function readStoredLabels() {
  try {
    for (const entry of entries) entry.label = localStorage.getItem(STORE + entry.key);
  } catch {
    $("unsaved").hidden = false;
  }
}

function setLabel(entry, label) {
  entry.label = label;
  try {
    if (label === null) localStorage.removeItem(STORE + entry.key);
    else localStorage.setItem(STORE + entry.key, label);
  } catch {
    unsaved = true;
    $("unsaved").hidden = false;
  }
}

function showLabels() {
  const count = entries.filter((entry) => entry.label).length;
  const unsure = entries.filter((entry) => entry.label === CANNOT_TELL).length;
  $("download").disabled = !count && !unsure;
  $("download").textContent = count ? `Download ${counted(count, "label")}` : "Download labels";
  // The rows stay as they are, so that labelling a question does not move the one after it.
  showRows($("list").children.length);
  showCounts();
  if (!$("label")) return;
  for (const button of $("label").querySelectorAll("[data-answer]")) {
    button.setAttribute("aria-pressed", button.dataset.answer === current.label);
  }
  $("recorded").textContent = hasLabel(current) ? `Recorded: ${current.label || "can't tell"}` : "";
  $("clear").hidden = !hasLabel(current);
}

function labelCurrent(label) {
  setLabel(current, label);
  current.draft = "";
  $("label").reset();
  $("problem").textContent = "";
  showLabels();
}

// Records what stands in the answer box. What cannot be a label stays there, with the reason.
function saveTyped() {
  const typed = $("label")?.elements.other?.value.trim();
  if (!typed) return true;
  const { label, problem } = readLabel(typed, opened);
  if (problem) $("problem").textContent = `Not recorded: ${problem}`;
  else labelCurrent(label);
  return !problem;
}

async function download() {
  saveTyped();
  const lines = [];
  for (const entry of entries.filter(hasLabel)) {
    const { id, question, ...rest } = (await unpack(entry)).record;
    const label = entry.label === CANNOT_TELL ? { cannot_tell: true } : { gold: entry.label };
    lines.push(`${JSON.stringify({ id, question, ...label, ...rest })}\n`);
  }
  const href = URL.createObjectURL(new Blob(lines, { type: "application/x-ndjson" }));
  Object.assign(document.createElement("a"), { href, download: "labels.jsonl" }).click();
  unsaved = false;
  tell("Fit on them with: credax fit RUN_DIR labels.jsonl --out calibration.json");
}

// Gives { entry, label } for a line of a file, or the reason why it is { skipped }.
async function labelOfLine(line) {
  const entry = byId.get(String(line.id));
  const question = entry && (await unpack(entry));
  if (!entry || (line.question ?? question.record.question) !== question.record.question) {
    return { skipped: "for a question that this report lacks" };
  }
  let gold = String(line.gold ?? "").trim();
  if (!gold) return line.cannot_tell ? { entry, label: CANNOT_TELL } : { skipped: "without gold" };
  const unfit = { skipped: question.record.choices ? "with no such option" : "with a doubtful gold" };
  if (typeof line.gold === "object") return unfit;
  if (Array.isArray(line.choices) && String(line.choices) !== String(question.record.choices)) {
    // A letter means the line's own option, which may stand elsewhere in this report, or nowhere.
    const choices = line.choices.map(String);
    gold = choices[optionLetter(gold, choices)?.charCodeAt(0) - 65];
    const index = question.record.choices?.indexOf(gold) ?? -1;
    return index < 0 ? unfit : { entry, label: String.fromCharCode(65 + index) };
  }
  const { label, problem } = readLabel(gold, question);
  return problem ? unfit : { entry, label };
}

function parsedLine(text) {
  try {
    const line = JSON.parse(text);
    return ["string", "number"].includes(typeof line.id) ? line : null;
  } catch {
    return null;
  }
}

async function load(file) {
  const lines = [];
  for (const [index, text] of (await file.text()).split("\n").entries()) {
    if (!text.trim()) continue;
    const line = parsedLine(text);
    if (!line) return tell(`Nothing was loaded: line ${index + 1} of ${file.name} is not a label.`);
    lines.push(line);
  }

  let [loaded, known] = [0, 0];
  const skips = new Map();
  for (const line of lines) {
    let { entry, label, skipped } = await labelOfLine(line);
    if (!skipped && entry.label === label) {
      known += 1;
    } else if (!skipped && !entry.label) {
      setLabel(entry, label);
      loaded += 1;
    } else {
      skipped ??= "for a question that has another label, which stays";
      if (!skips.has(skipped)) skips.set(skipped, []);
      skips.get(skipped).push(String(line.id).slice(0, 40));
    }
  }

  const sentences = [`Loaded ${counted(loaded, "label")}.`];
  if (known) sentences.push(`${counted(known, "line")} gave nothing new.`);
  for (const [why, ids] of skips) {
    const some = ids.slice(0, 3).join(", ") + (ids.length > 3 ? ", …" : "");
    sentences.push(`Skipped ${counted(ids.length, "line")} ${why} (${some}).`);
  }
  tell(sentences.join(" "));
  search();
  showLabels();
}
