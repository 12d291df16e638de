// The claim graph opens legibly at the pick. Buttons zoom it, and a claim's row leads to its box.

// In times the drawn size. At LEGIBLE, the graph's text is 11 pixels high.
const [LEGIBLE, MOST_ZOOM, ZOOM_STEP] = [1.1, 3, 1.6];

const graphFrame = () => document.querySelector("#zoom + .scroll");

// Shows the graph at `scale`, but no smaller than fits the frame, with `box` in the middle.
// Without a box, the point in the middle stays there.
function zoom(scale, box) {
  const frame = graphFrame();
  const graph = frame.firstElementChild;
  const { width, height } = graph.viewBox.baseVal;
  const tallest = parseFloat(getComputedStyle(frame).maxHeight) - 4;
  const fitted = Math.min(1.25, (frame.offsetWidth - 4) / width, tallest / height);
  let across = (frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth;
  let down = (frame.scrollTop + frame.clientHeight / 2) / frame.scrollHeight;
  if (box) {
    across = (box.x.baseVal.value + box.width.baseVal.value / 2) / width;
    down = (box.y.baseVal.value + box.height.baseVal.value / 2) / height;
  }
  graph.style.width = `${width * Math.max(fitted, Math.min(scale, MOST_ZOOM))}px`;
  frame.scrollLeft = across * frame.scrollWidth - frame.clientWidth / 2;
  frame.scrollTop = down * frame.scrollHeight - frame.clientHeight / 2;
}

function goToBox(node) {
  const box = graphFrame().querySelector(`[data-node="${node}"]`);
  graphFrame().querySelector(".sought")?.classList.remove("sought");
  box?.classList.add("sought");
  zoom(LEGIBLE, box);
  graphFrame().scrollIntoView({ block: "center" });
}

function enableZoom() {
  const frame = graphFrame();
  if (!frame) return;
  const graph = frame.firstElementChild;
  zoom(LEGIBLE, frame.querySelector(".pick-box"));
  $("zoom").onclick = ({ target }) => {
    const factor = { in: ZOOM_STEP, out: 1 / ZOOM_STEP, fit: 0 }[target.dataset.zoom];
    const scale = graph.getBoundingClientRect().width / graph.viewBox.baseVal.width;
    if (factor !== undefined) zoom(factor * scale);
  };
  frame.onpointermove = ({ pointerType, buttons, movementX, movementY }) => {
    if (pointerType === "mouse" && buttons === 1) frame.scrollBy(-movementX, -movementY);
  };
}
