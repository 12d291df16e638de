// Labels: what may be one, and how they are kept in the browser, downloaded and loaded.
//
// The page has no reader of answers. A label is a name from the question's list, or else the text
// as it was typed, which `credax label` reads. entries.py asked that reader about likely texts.

const CANNOT_TELL = "";
// One stored item for each question: two tabs cannot overwrite each other's labels.
const LABEL = "credax-label-v1:";
// For a label that was downloaded, what the run's folder held at the time.
const DOWNLOADED_OVER = "credax-downloaded-v1:";
// Labels may have been made in another report of the run, on questions that this one lacks.
const everyQuestion = [...entries, ...run.others];
let unsaved = false;

// `kept` is the label in the run's folder, and `own` the one in this browser. Null is none.
const labelOf = (entry) => entry.own ?? entry.kept;
const hasLabel = (entry) => labelOf(entry) !== null;

// Whether the pick is right, by the label or else by the gold. Null if the page cannot know.
function isRight(entry) {
  if (!entry.own) return entry.right;
  if (entry.rightLabels.includes(entry.own)) return true;
  return run.forms[entry.form].names || entry.wrongLabels.includes(entry.own) ? false : null;
}

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    unsaved = true;
    $("unsaved").hidden = false;
  }
}

function readStoredLabels() {
  withStorage((storage) => {
    for (const entry of everyQuestion) {
      const over = storage.getItem(DOWNLOADED_OVER + entry.key);
      // If the folder took a label after this one was downloaded, the folder's is the newer.
      const isOutdated = entry.kept !== null && over && over !== JSON.stringify(entry.kept);
      entry.own = isOutdated ? null : storage.getItem(LABEL + entry.key);
    }
  });
}

function setLabel(entry, label) {
  entry.own = label;
  withStorage((storage) => {
    storage.removeItem(DOWNLOADED_OVER + entry.key);
    if (label === null) storage.removeItem(LABEL + entry.key);
    else storage.setItem(LABEL + entry.key, label);
  });
}

// The option's letter or the class that `text` names, if it names just one.
function named(text, { names, texts }) {
  if (names.includes(text)) return text;
  const isText = (other) => other?.toLowerCase() === text.toLowerCase();
  const found = names.filter((name, index) => isText(name) || isText(texts?.[index]));
  return found.length === 1 ? found[0] : null;
}

// A set is spelt as in a decision: its members in their declared order, with commas between.
const spelt = (members, { names }) =>
  names.filter((name) => members.includes(name)).join(", ") || run.emptySet;

function membersOf(label, { names }) {
  const inside = (long, short) => `, ${long}, `.includes(`, ${short}, `);
  const found = names.filter((name) => inside(label, name));
  return found.filter((name) => !found.some((other) => other !== name && inside(other, name)));
}

// The question's form, with the `texts` of its options if it has any.
const formOf = (entry, { record }) => ({ ...run.forms[entry.form], texts: record.choices });

// Gives { label } for a typed or loaded text, or else { problem }.
function asLabel(text, form) {
  const refused = (why) => ({ problem: `“${text.slice(0, 60)}” ${why}.` });
  if (!form.names) {
    const isRefused = form.refused.includes(text.toLowerCase());
    return isRefused ? refused("is not an answer; choose Can't tell") : { label: text };
  }
  if (form.isSet && text === run.emptySet) return { label: text };
  const pieces = form.isSet && !named(text, form) ? text.split(",") : [text];
  const members = pieces.map((piece) => named(piece.trim(), form));
  if (!members.includes(null)) return { label: spelt(members, form) };
  return refused(`is not one of the ${form.texts ? "options" : "classes"}`);
}

const ownLabels = () => everyQuestion.filter((entry) => (entry.own ?? null) !== null);

async function download() {
  const lines = [];
  for (const entry of ownLabels()) {
    const { id, question, ...rest } = entry.packed ? (await unpack(entry)).record : { id: entry.id };
    const label = entry.own === CANNOT_TELL ? { cannot_tell: true } : { gold: entry.own };
    lines.push(`${JSON.stringify({ id, question, ...label, ...rest })}\n`);
    withStorage((storage) => storage.setItem(DOWNLOADED_OVER + entry.key, JSON.stringify(entry.kept)));
  }
  const href = URL.createObjectURL(new Blob(lines, { type: "application/x-ndjson" }));
  Object.assign(document.createElement("a"), { href, download: "labels.jsonl" }).click();
  unsaved = false;
  const commands = `credax label ${run.folder} labels.jsonl && credax report ${run.folder}`;
  tell("Give the labels to the run, and write this page again: ", element("code", "", commands));
}

// Gives { entry, label } for a line of a file, or the reason why it is { skipped }.
async function labelOfLine(line) {
  const entry = byId.get(String(line.id));
  const unpacked = entry && (await unpack(entry));
  const differs = (field) => line[field] && String(line[field]) !== String(unpacked.record[field]);
  if (!entry || differs("question") || differs("choices")) {
    return { skipped: "for a question that this report lacks" };
  }
  const form = formOf(entry, unpacked);
  // JSON.parse may have rounded a long number, and only a set's gold is a list.
  const isRounded = typeof line.gold === "number" && Math.abs(line.gold) > Number.MAX_SAFE_INTEGER;
  const isNested = line.gold instanceof Object && !(form.isSet && Array.isArray(line.gold));
  if (isRounded || isNested) return { skipped: "that only credax label can read" };
  const gold = String(line.gold ?? "").trim();
  if (!gold) return line.cannot_tell ? { entry, label: CANNOT_TELL } : { skipped: "without gold" };
  const { label, problem } = asLabel(gold, form);
  return problem ? { skipped: "whose gold is no answer to its question" } : { entry, label };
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
    if (!skipped && labelOf(entry) === label) {
      known += 1;
    } else if (!skipped && !hasLabel(entry)) {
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
}
