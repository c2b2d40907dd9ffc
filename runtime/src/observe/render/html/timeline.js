// The timeline: a row per node, and in it a lane for each attempt that ran at the same time.
// It draws only what is in view, and each pixel of a lane once, so its size hardly matters.

const LABELS = 140;
const AXIS = 22;
const OUTCOMES = { succeeded: "#22c55e", error: "#dc2626", panic: "#7f1d1d", timeout: "#f97316", injected: "#db2777", cancelled: "#8b5cf6" };
const WAITING = "#e2e8f0";
const whole = Math.max(1, run.elapsed);
const view = { start: 0, length: whole };
const rows = [];

// Unpacks a node's slices, which come as one flat list in the order of their starts.
function lanesOf(node) {
  const lanes = [];
  let start = 0;
  let last = 0;
  for (let at = 0; at < node.slices.length; at += 5) {
    const [gap, took, item, number, outcome] = node.slices.slice(at, at + 5);
    start += gap;
    const isFree = (lane) => lane.at(-1).end <= start;
    // With thousands of lanes, trying the next in turn first saves a search through them all.
    last = lanes.length > 256 && isFree(lanes[(last + 1) % lanes.length]) ? (last + 1) % lanes.length : lanes.findIndex(isFree);
    if (last < 0) last = lanes.push([]) - 1;
    lanes[last].push({ start, end: start + took, item: item - 1, number, outcome: run.outcomes[outcome] });
  }
  return lanes;
}

// The position of the lane's first slice that ends at `time` or later.
function firstAfter(lane, time) {
  let [low, high] = [0, lane.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (lane[middle].end < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

const plotWidth = () => Math.max(1, $("timeline").clientWidth - LABELS - 8);
const xOf = (time, width) => LABELS + ((time - view.start) / view.length) * width;
const timeAt = (x) => view.start + ((x - LABELS) / plotWidth()) * view.length;

function drawRow(pen, row, top, width) {
  // Fills whole pixels, at least one, and gives the first that it left free.
  const box = (from, to, y, height) => {
    const left = Math.max(LABELS, Math.floor(xOf(from, width)));
    const right = Math.min(LABELS + width, Math.floor(xOf(to, width))) + 1;
    if (right > left) pen.fillRect(left, y, right - left - (right - left > 6 ? 2 : 0), height);
    return right;
  };
  const { node, lanes, height } = row;
  pen.fillStyle = node == selected ? "#dbeafe" : "#fff";
  pen.fillRect(0, top, LABELS - 4, height);
  pen.fillStyle = "#fcd34d";
  if (node.critical) pen.fillRect(0, top + 2, 3, height - 4);
  pen.fillStyle = "#0f172a";
  const name = [...node.id];
  pen.fillText(name.length > 20 ? name.slice(0, 19).join("") + "…" : node.id, 8, top + 15, LABELS - 14);
  pen.fillStyle = WAITING;
  box(node.ready ?? node.started, node.settled, top + 3, height - 6);

  const laneHeight = (height - 6) / lanes.length;
  const failures = [];
  lanes.forEach((lane, index) => {
    const place = [top + 3 + index * laneHeight, Math.max(1, laneHeight - (laneHeight > 4 && lanes.length > 1 ? 1 : 0))];
    let drawn = -1;
    pen.fillStyle = OUTCOMES.succeeded;
    for (let at = firstAfter(lane, view.start); at < lane.length && lane[at].start <= view.start + view.length; at++) {
      const slice = lane[at];
      if (slice.outcome != "succeeded") failures.push([slice, place]);
      else if (xOf(slice.end, width) >= drawn) drawn = box(slice.start, slice.end, ...place);
    }
  });
  // Last, so that a single failure shows among a thousand successes.
  for (const [slice, place] of failures) {
    pen.fillStyle = OUTCOMES[slice.outcome] ?? OUTCOMES.error;
    box(slice.start, slice.end, ...place);
  }
}

function drawTimeline() {
  const canvas = $("timeline");
  const [width, height, scale] = [plotWidth(), canvas.clientHeight, devicePixelRatio];
  [canvas.width, canvas.height] = [canvas.clientWidth * scale, height * scale];
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  pen.font = "12px system-ui, sans-serif";

  const rough = (view.length * 100) / width;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(1, [1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= rough));
  const ticks = [];
  for (let time = Math.ceil(view.start / step) * step; time <= view.start + view.length; time += step) ticks.push(time);
  pen.fillStyle = "#f1f5f9";
  for (const time of ticks) pen.fillRect(xOf(time, width), AXIS, 1, height);
  for (const row of rows) {
    const top = row.top - $("viewport").scrollTop;
    if (top + row.height > AXIS && top < height) drawRow(pen, row, top, width);
  }
  pen.clearRect(0, 0, canvas.clientWidth, AXIS);
  pen.fillStyle = "#475569";
  const [size, unit] = view.start + view.length >= 1e6 ? [1e6, "s"] : view.start + view.length >= 1e3 ? [1e3, "ms"] : [1, "µs"];
  for (const time of ticks.filter((time) => xOf(time, width) < LABELS + width - 40)) {
    pen.fillText(time / size + unit, xOf(time, width), 14);
  }
}

function moveView(start, length) {
  view.length = length;
  view.start = Math.min(Math.max(0, start), whole - length);
  drawTimeline();
}

function zoom(factor, around = view.start + view.length / 2) {
  const length = Math.min(whole, Math.max(10, view.length * factor));
  moveView(around - ((around - view.start) * length) / view.length, length);
}

// The row under the pointer, and the slice there, give or take two pixels.
function pointedAt(event) {
  const y = event.offsetY + $("viewport").scrollTop;
  const row = rows.find((row) => event.offsetY > AXIS && y >= row.top && y < row.top + row.height);
  const lane = row?.lanes[Math.floor(((y - row.top - 3) / (row.height - 6)) * row.lanes.length)] ?? [];
  const within = (slack) => {
    const slice = lane[firstAfter(lane, timeAt(event.offsetX - slack))];
    return event.offsetX >= LABELS && slice?.start <= timeAt(event.offsetX + slack) ? slice : null;
  };
  return [row, within(0) ?? within(2)];
}

function showTip(event) {
  const [row, slice] = pointedAt(event);
  $("tip").hidden = !row;
  if (!row) return;
  const item = slice?.item >= 0 ? `, item ${slice.item}` : "";
  const lines = slice ? `\nattempt ${slice.number}: ${slice.outcome}\n${duration(slice.end - slice.start)}, from ${duration(slice.start)}` : "";
  tip(event, row.node.id + item + lines);
}

function startTimeline() {
  let top = AXIS;
  for (const node of inOrder.filter((node) => node.started != null)) {
    const lanes = lanesOf(node);
    const height = Math.min(134, Math.max(22, 6 + 8 * lanes.length));
    rows.push({ node, lanes, top, height });
    top += height;
  }
  const canvas = $("timeline");
  $("extent").style.height = `${top}px`;
  canvas.style.height = `${Math.min(top, 480)}px`;

  const shown = new Set(rows.flatMap((row) => row.lanes.flat().map((slice) => slice.outcome)));
  const legend = [...Object.entries(OUTCOMES).filter(([name]) => shown.has(name)), ["queued or in backoff", WAITING]];
  $("legend").append(...legend.flatMap(([name, colour]) => [element("i", { style: `background: ${colour}` }), name]));
  const drawn = sum(run.nodes.map((node) => node.slices.length / 5));
  if (drawn < run.attempts) {
    $("omitted").textContent = `The timeline shows ${count(drawn)} of ${count(run.attempts)} attempts. The figures count them all.`;
  }

  let grabbed = null;
  canvas.onpointerdown = (event) => {
    grabbed = { x: event.clientX, start: view.start };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (grabbed) moveView(grabbed.start - ((event.clientX - grabbed.x) / plotWidth()) * view.length, view.length);
    showTip(event);
  };
  canvas.onpointerup = (event) => {
    const [row] = pointedAt(event);
    if (row && Math.abs(event.clientX - grabbed?.x) < 3) select(row.node);
    grabbed = null;
  };
  canvas.onpointercancel = () => (grabbed = null);
  canvas.onpointerleave = () => ($("tip").hidden = true);
  canvas.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(Math.exp(Math.max(-50, Math.min(50, event.deltaY)) / 100), timeAt(Math.max(LABELS, event.offsetX)));
  };
  $("zoom-in").onclick = () => zoom(1 / 2);
  $("zoom-out").onclick = () => zoom(2);
  $("zoom-all").onclick = () => moveView(0, whole);
  $("viewport").onscroll = drawTimeline;
  new ResizeObserver(drawTimeline).observe(canvas);
}
