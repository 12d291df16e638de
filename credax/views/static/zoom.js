// The claim graph opens legibly at the pick. It zooms by buttons, a double click or a pinch.

const ZOOM_STEP = 1.6;
const MOST_ZOOM = 3;
const LEGIBLE = 1.1; // times the drawn size, which gives its text 11 pixels
let isFitted = false;

const graphFrame = () => document.querySelector("#zoom + .scroll");

// A `factor` of 0 fits the graph. The point at (x, y) of the frame stays where it is.
function zoom(factor, x, y) {
  const frame = graphFrame();
  if (!frame?.clientWidth) return;
  const graph = frame.firstElementChild;
  const { width, height } = graph.viewBox.baseVal;
  const tallest = parseFloat(getComputedStyle(frame).maxHeight) - 4;
  const fitted = Math.min(1.25 * width, frame.offsetWidth - 4, (tallest * width) / height);
  x ??= frame.clientWidth / 2;
  y ??= frame.clientHeight / 2;

  const [before, { left, top }] = [graph.getBoundingClientRect(), frame.getBoundingClientRect()];
  const wanted = Math.max(fitted, Math.min(before.width * factor, MOST_ZOOM * width));
  graph.style.width = `${wanted}px`;
  isFitted = wanted === fitted;
  const growth = wanted / before.width;
  frame.scrollTo((left + x - before.left) * growth - x, (top + y - before.top) * growth - y);
}

function zoomAt(factor, { clientX, clientY }) {
  const { left, top } = graphFrame().getBoundingClientRect();
  zoom(factor, clientX - left, clientY - top);
}

function centre(box) {
  const frame = graphFrame();
  const graph = frame.firstElementChild;
  zoom(Math.max(1, (LEGIBLE * graph.viewBox.baseVal.width) / graph.getBoundingClientRect().width));
  const [inner, outer] = [box.getBoundingClientRect(), frame.getBoundingClientRect()];
  frame.scrollBy(
    inner.left - outer.left - (frame.clientWidth - inner.width) / 2,
    inner.top - outer.top - (frame.clientHeight - inner.height) / 2,
  );
}

function goToBox(node) {
  const box = graphFrame()?.querySelector(`[data-node="${node}"]`);
  if (!box) return;
  centre(box);
  graphFrame().scrollIntoView({ block: "center" });
  graphFrame().querySelector(".sought")?.classList.remove("sought");
  box.classList.add("sought");
}

function enableZoom() {
  const frame = graphFrame();
  if (!frame) return;
  zoom(0);
  centre(frame.querySelector(".pick-box") ?? frame.querySelector("[data-node]"));
  $("zoom").onclick = ({ target }) => {
    const factor = { in: ZOOM_STEP, out: 1 / ZOOM_STEP, fit: 0 }[target.dataset.zoom];
    if (factor !== undefined) zoom(factor);
  };
  frame.ondblclick = (event) => zoomAt(ZOOM_STEP, event);
  frame.onpointermove = ({ pointerType, buttons, movementX, movementY }) => {
    if (pointerType === "mouse" && buttons === 1) frame.scrollBy(-movementX, -movementY);
  };

  let spread = null; // between two fingers
  frame.addEventListener("touchend", () => (spread = null));
  frame.addEventListener("touchmove", (event) => {
    if (event.touches.length !== 2) return;
    event.preventDefault();
    const [a, b] = event.touches;
    const now = Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    const middle = { clientX: (a.clientX + b.clientX) / 2, clientY: (a.clientY + b.clientY) / 2 };
    if (spread) zoomAt(now / spread, middle);
    spread = now;
  });
}

addEventListener("resize", () => isFitted && zoom(0));
