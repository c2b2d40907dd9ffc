// A chart for each stage: its items a second over the whole run, and when it held the others up.

const RATE = "#2563eb";
const HELD = "#fde68a";

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function perSecond(rate) {
  const [figure, unit] = rate >= 1 || !rate ? [rate, "s"] : [rate * 60, "min"];
  return `${count(Number(figure.toPrecision(3)))}/${unit}`;
}

// Each chart has a scale of its own, from zero to its peak.
function rateChart(stage) {
  const steps = stage.per_second.length;
  const peak = Math.max(...stage.per_second) || 1;
  const line = stage.per_second.map((rate, at) => `${at ? "V" : "M0 "}${100 - (88 * rate) / peak}H${at + 1}`).join("");
  const held = stage.held_share.flatMap((share, x) => (share > 0 ? [shape("rect", { x, width: 1, height: 100, fill: HELD, opacity: share })] : []));
  const chart = shape(
    "svg",
    { viewBox: `0 0 ${steps} 100`, preserveAspectRatio: "none", "shape-rendering": "crispEdges", role: "img", "aria-label": `Items a second of ${stage.id}` },
    ...held,
    shape("path", { d: `${line}V100H0Z`, fill: RATE, opacity: 0.15 }),
    shape("path", { d: line, fill: "none", stroke: RATE, "vector-effect": "non-scaling-stroke" }),
  );
  chart.onpointermove = (event) => {
    const box = chart.getBoundingClientRect();
    const at = Math.max(0, Math.min(steps - 1, Math.floor(((event.clientX - box.x) / box.width) * steps)));
    const [from, to] = [at, at + 1].map((step) => duration((step * run.elapsed) / steps));
    const held = stage.held_share[at] ? `\nheld the others up for ${Math.round(100 * stage.held_share[at])}% of that` : "";
    tip(event, `${stage.id}: ${perSecond(stage.per_second[at])}\nfrom ${from} to ${to}${held}`);
  };
  chart.onpointerleave = () => ($("tip").hidden = true);
  return chart;
}

function showRates() {
  $("flow").hidden = !run.rates.length;
  $("held-up").textContent = run.held_up ?? "";
  for (const stage of run.rates) {
    const node = nodeNamed(stage.id);
    const label = element("div", {}, stage.id, element("small", {}, `up to ${perSecond(Math.max(...stage.per_second))}`));
    const onkeydown = (event) => event.key == "Enter" && select(node);
    $("rates").append(element("div", { className: "rate", node, tabIndex: 0, onclick: () => select(node), onkeydown }, label, rateChart(stage)));
  }
  const ticks = [0, 1, 2, 3, 4].map((quarter) => element("span", {}, duration((quarter * run.elapsed) / 4)));
  $("rates").append(element("div", { className: "rate" }, element("span", {}), element("div", { className: "axis" }, ...ticks)));
  if (run.rates.some((stage) => stage.held)) {
    $("rates-legend").append(element("i", { style: `background: ${HELD}` }), "the stream waited for this stage");
  }
}
