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
const everyQuestion = [...entries, ...run.others.map((other) => ({ ...other, own: null }))];
let unsaved = false;

// `kept` is the label in the run's folder, and `own` the one in this browser. Null is none.
const labelOf = (entry) => entry.own ?? entry.kept;
const hasLabel = (entry) => labelOf(entry) !== null;

// Whether the pick is right, by the label or else by the gold. Null if the page cannot know.
function isRight(entry) {
  if (!entry.own) return entry.right;
  if (entry.rightLabels.includes(entry.own)) return true;
  const isKnown = run.forms[entry.form].names.includes(entry.own) || entry.answers.has(entry.own);
  return isKnown || run.forms[entry.form].isClosed ? false : null;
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
  names.filter((name) => members.includes(name)).join(", ");

function membersOf(label, { names, isSet }) {
  if (!isSet) return names.filter((name) => name === label);
  const inside = (long, short) => `, ${long}, `.includes(`, ${short}, `);
  const found = names.filter((name) => inside(label, name));
  return found.filter((name) => !found.some((other) => other !== name && inside(other, name)));
}

// The question's form, with the `texts` of its options if it has any.
const formOf = (entry, { record }) => ({ ...run.forms[entry.form], texts: record.choices });

// Gives { label } for a typed or loaded text, or else { problem }.
function asLabel(text, form) {
  const refused = (why) => ({ problem: `“${text.slice(0, 60)}” ${why}.` });
  const pieces = form.isSet && !named(text, form) ? text.split(",") : [text];
  const members = pieces.map((piece) => named(piece.trim(), form));
  if (!members.includes(null)) return { label: spelt(members, form) };
  if (form.isSet && text === run.emptySet) return { label: text };
  if (form.isClosed) return refused(`is not one of the ${form.texts ? "options" : "classes"}`);
  const isRefused = form.refused.includes(text.toLowerCase());
  return isRefused ? refused("is not an answer; choose Can't tell") : { label: text };
}

const ownLabels = () => everyQuestion.filter((entry) => entry.own !== null);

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

// Takes the label on a line of a file, and says what became of it.
async function loadLine(line) {
  const entry = byId.get(String(line.id));
  const unpacked = entry && (await unpack(entry));
  const differs = (field) => line[field] && String(line[field]) !== String(unpacked.record[field]);
  if (!entry || differs("question") || differs("choices")) return "Not in this report";
  const form = formOf(entry, unpacked);
  // JSON.parse may have rounded a long number, and only a set's gold is a list.
  const isRounded = typeof line.gold === "number" && Math.abs(line.gold) > Number.MAX_SAFE_INTEGER;
  const isNested = line.gold instanceof Object && !(form.isSet && Array.isArray(line.gold));
  if (isRounded || isNested) return "Only for credax label";
  const gold = String(line.gold ?? "").trim();
  if (!gold && !line.cannot_tell) return "Without gold";
  const { label, problem } = gold ? asLabel(gold, form) : { label: CANNOT_TELL };
  if (problem) return "No answer to its question";
  if (hasLabel(entry)) return labelOf(entry) === label ? "Nothing new" : "Your other label stays";
  setLabel(entry, label);
  return "Loaded";
}

async function load(file) {
  const outcomes = new Map([["Loaded", []]]); // the ids of the lines, by what became of them
  const lines = (await file.text()).split("\n").filter((text) => text.trim());
  for (const [index, text] of lines.entries()) {
    const line = await new Response(text).json().catch(() => null);
    const outcome = line?.id === undefined ? "Not a label in JSON" : await loadLine(line);
    if (!outcomes.has(outcome)) outcomes.set(outcome, []);
    outcomes.get(outcome).push(String(line?.id ?? `line ${index + 1}`).slice(0, 40));
  }
  const some = (ids) => (ids.length ? ` (${ids.slice(0, 3).join(", ")}${ids[3] ? ", …" : ""})` : "");
  tell(...Array.from(outcomes, ([outcome, ids]) => `${outcome}: ${ids.length}${some(ids)}. `));
}
