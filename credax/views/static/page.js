// What is open, the address that names it, and what clicks and keys do.

const isUnchecked = run.checked < run.enough && check.length > 0;
const DEFAULTS = {
  filter: isUnchecked ? "check" : entries.some((entry) => entry.review) ? "review" : "all",
  order: "doubt",
  search: "",
};
const CONTROLS = Object.keys(DEFAULTS);

// An address is a place, "summary", "queue" or "q=KEY", and then the controls that were changed.
function address(place) {
  const changed = CONTROLS.filter((id) => $(id).value !== DEFAULTS[id]);
  const settings = new URLSearchParams(changed.map((id) => [id, $(id).value]));
  return `#${place}${changed.length ? `&${settings}` : ""}`;
}

const currentPlace = () => location.hash.slice(1).split("&")[0];
const openEntry = (entry) => location.replace(address(`q=${entry.key}`));
const remember = (place) => history.replaceState({ visited: true }, "", address(place));

function restoreControls(settings) {
  for (const id of CONTROLS) {
    $(id).value = settings.get(id) ?? DEFAULTS[id];
    if ($(id).selectedIndex === -1) $(id).value = DEFAULTS[id];
  }
  search();
}

async function follow() {
  const settings = new URLSearchParams(location.hash.slice(1));
  // Back and Forward leave the controls as they are. A pasted address brings its own.
  const differs = (id) => settings.has(id) && settings.get(id) !== $(id).value;
  if (!history.state?.visited && CONTROLS.some(differs)) restoreControls(settings);
  remember(currentPlace());

  const asked = settings.get("q");
  const entry = byKey.get(asked) ?? byId.get(asked);
  if (asked !== null && !entry) tell("This report holds no question at this address.");
  await show(entry);
  $("list").querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  if (entry) $("page").focus({ preventScroll: true });
}

// Opens a question, or with none the summary, or on a phone the list.
async function show(entry) {
  // While a question unpacks, the bar still belongs to the one before.
  [show.latest, $("label").inert] = [entry, true];
  const unpacked = entry && (await unpack(entry));
  if (show.latest !== entry) return;
  [current, opened, $("label").inert] = [entry ?? null, unpacked, false];
  document.body.dataset.view = entry ? "question" : currentPlace() === "queue" ? "queue" : "summary";
  if (entry) {
    // The page was escaped when it was written, and the security policy runs no script in it.
    $("page").innerHTML = opened.page;
    $("page").scrollTop = 0;
    openBar();
    enableZoom();
  }
  if (matches.indexOf(entry) >= $("list").children.length) showRows(matches.indexOf(entry) + ROWS);
  showLabels();
}

function showLabels() {
  const count = ownLabels().length;
  $("download").disabled = !count;
  $("download").textContent = count ? `Download ${counted(count, "label")}` : "Download labels";
  // The rows stay as they are, so that labelling a question does not move the one after it.
  showRows($("list").children.length);
  if (current) showBar();
}

function step(by) {
  const entry = matches[matches.indexOf(show.latest) + by];
  if (isSettled() && entry) openEntry(entry);
}

// The open question follows the list, so that the address names what is shown.
function controlsChanged() {
  search();
  if (!current || matches.includes(current)) return remember(currentPlace());
  remember(matches.length ? `q=${matches[0].key}` : "queue");
  show(matches[0]);
}

function light(node) {
  for (const lit of $("page").querySelectorAll(".lit")) lit.classList.remove("lit");
  if (node === undefined) return;
  for (const part of $("page").querySelectorAll(`[data-node="${node}"], [data-ends~="${node}"]`)) {
    part.classList.add("lit");
  }
}

function pressed(event) {
  const { target, shiftKey, altKey } = event;
  const key = event.key.toLowerCase();
  const isShortcut = (event.ctrlKey || event.metaKey) && !altKey; // AltGr types characters
  const act = (action) => {
    event.preventDefault();
    action();
  };
  if (isShortcut && key === "s") return act(() => $("download").click());
  if (target === $("typed") && key === "escape" && !event.isComposing) return dropTyped();
  if (target.matches("input, select")) return;
  if (isShortcut) return key === "z" && !shiftKey && act(undo);
  if (!shiftKey && (key === "j" || key === "k")) return step(key === "j" ? 1 : -1);
  if (!current) return;
  if (key === "escape") dropTyped();
  else if (shiftKey && (key === "delete" || key === "backspace")) record(null);
  else if (key === "enter" && target === $("page")) act(() => $("typed").focus());
  else if (/^\S$/u.test(event.key)) $("typed").focus(); // which then receives the character
}

$("search").oninput = $("filter").onchange = $("order").onchange = controlsChanged;
$("widen").onclick = () => {
  $("filter").value = "all";
  controlsChanged();
};
for (const button of document.querySelectorAll("[data-start]")) {
  button.onclick = () => {
    restoreControls(new URLSearchParams({ filter: button.dataset.start }));
    location.hash = address(matches.length ? `q=${matches[0].key}` : "queue");
  };
}
$("more").onclick = () => showRows($("list").children.length + ROWS);
$("download").onclick = () => isSettled() && download();
$("load").onclick = () => $("file").click();
$("file").onchange = async ({ target }) => {
  await load(target.files[0]);
  target.value = "";
  search();
  showLabels();
};
$("dismiss").onclick = () => ($("message").hidden = true);
$("previous").onclick = () => step(-1);
$("next").onclick = () => step(1);
$("page").onpointerover = ({ target }) => light(target.closest("[data-node]")?.dataset.node);
$("page").onclick = ({ target }) => {
  const node = target.closest(".movers [data-node]")?.dataset.node;
  if (node !== undefined) goToBox(node);
};
addEventListener("keydown", pressed);
addEventListener("hashchange", follow);
addEventListener("storage", () => {
  if (!unsaved) readStoredLabels();
  showLabels();
});
addEventListener("beforeunload", (event) => unsaved && ownLabels().length && event.preventDefault());

readStoredLabels();
restoreControls(new URLSearchParams(location.hash.slice(1)));
follow();
