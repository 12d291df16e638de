// The open question, the address that names it, and what clicks and keys do.

const DEFAULTS = {
  filter: entries.some(FILTERS.review) ? "review" : "all",
  order: "doubt",
  search: "",
};
const CONTROLS = Object.keys(DEFAULTS);

// An address is a place, such as "queue" or "q=KEY", and then the controls that were changed.
function address(place) {
  const changed = CONTROLS.filter((id) => $(id).value !== DEFAULTS[id]);
  const settings = new URLSearchParams(changed.map((id) => [id, $(id).value]));
  return `#${place}${changed.length ? `&${settings}` : ""}`;
}

const currentPlace = () => location.hash.slice(1).split("&")[0];

function rememberControls() {
  history.replaceState({ visited: true }, "", address(currentPlace()));
}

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
  rememberControls();

  const [place, asked] = [currentPlace(), settings.get("q")];
  document.body.classList.toggle("reading", asked !== null);
  if (asked !== null) await show(byKey.get(asked) ?? byId.get(asked));
  else if (!current && matches.length) await show(matches[0]);
  if (place !== currentPlace() || (asked === null && place !== "queue")) return;
  $("queue").scrollIntoView();
  $("list").querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  if (asked !== null) $("page").focus({ preventScroll: true });
}

async function show(entry) {
  show.latest = entry;
  const unpacked = entry && (await unpack(entry));
  if (show.latest !== entry) return;
  saveTyped();
  [current, opened] = [entry ?? null, unpacked];
  if (entry) {
    // The page was escaped when it was written, and the security policy runs no script in it.
    $("page").innerHTML = opened.page;
    if (entry.draft) $("label").elements.other.value = entry.draft;
    saveTyped();
    enableZoom();
  } else {
    const words = "This report holds no question at this address. Choose one from the list.";
    $("page").replaceChildren(element("p", "notice", words));
  }
  $("steps").hidden = false;
  $("detail").scrollTop = 0;
  if (matches.indexOf(entry) >= $("list").children.length) showRows(matches.indexOf(entry) + ROWS);
  showLabels();
}

function step(by) {
  const entry = matches[matches.indexOf(current) + by];
  if (saveTyped() && entry) location.replace(address(`q=${entry.key}`));
}

function light(node) {
  for (const lit of $("page").querySelectorAll(".lit")) lit.classList.remove("lit");
  if (node === undefined) return;
  for (const part of $("page").querySelectorAll(`[data-node="${node}"], [data-ends~="${node}"]`)) {
    part.classList.add("lit");
  }
}

function pressed(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select")) return;
  if (key === "j" || key === "k") return step(key === "j" ? 1 : -1);
  // Keys label only what can be seen: the summary may fill the window.
  const bar = $("label")?.getBoundingClientRect();
  if (!bar?.height || bar.top >= innerHeight) return;
  const buttons = Array.from($("label").querySelectorAll("[data-key]"));
  const button = buttons.find(({ dataset }) => dataset.key === key.toUpperCase());
  const box = key === "t" && $("label").elements.other;
  if (button) button.click();
  else if (box) box.focus();
  if (button || box) event.preventDefault();
}

function controlsChanged() {
  search();
  rememberControls();
}

$("search").oninput = $("filter").onchange = $("order").onchange = controlsChanged;
$("widen").onclick = () => {
  $("filter").value = "all";
  controlsChanged();
};
$("more").onclick = () => showRows($("list").children.length + ROWS);
$("download").onclick = download;
$("load").onclick = () => $("file").click();
$("file").onchange = async ({ target }) => {
  await load(target.files[0]);
  target.value = "";
};
$("back").onclick = () => {
  if (saveTyped()) location.hash = address("queue");
};
$("previous").onclick = () => step(-1);
$("next").onclick = () => step(1);
$("page").onpointerover = ({ target }) => light(target.closest("[data-node]")?.dataset.node);
$("page").oninput = ({ target }) => (current.draft = target.value);
$("page").onclick = ({ target }) => {
  const button = target.closest("[data-answer], #clear");
  if (button) labelCurrent(button.dataset.answer ?? null);
};
$("page").onsubmit = (event) => {
  event.preventDefault();
  if (saveTyped()) $("page").focus({ preventScroll: true });
};
addEventListener("keydown", pressed);
addEventListener("hashchange", follow);
addEventListener("pagehide", saveTyped);
addEventListener("storage", () => {
  if (!unsaved) readStoredLabels();
  showLabels();
});
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

readStoredLabels();
restoreControls(new URLSearchParams(location.hash.slice(1)));
showLabels();
follow();
