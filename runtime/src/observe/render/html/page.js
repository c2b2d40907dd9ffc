// The figures, the table and the details. Text from the run reaches the page only as text nodes.
"use strict";

const run = JSON.parse(document.getElementById("data").textContent);
const $ = (id) => document.getElementById(id);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const count = (number) => number.toLocaleString("en");
const CAUSES = [
  ["deps", "deps", "#94a3b8"],
  ["worker", "a worker", "#38bdf8"],
  ["pool", "a pool", "#818cf8"],
  ["concurrency", "concurrency", "#2dd4bf"],
  ["rate_limit", "a rate limit", "#e879f9"],
  ["backoff", "backoff", "#fb923c"],
];
const MAX_ROWS = 500;
// Of a node's children, the table has so many nodes. Its details have all that the page holds.
const CHILD_ROWS = 8;
const inOrder = run.order.map((at) => run.nodes[at]);
let selected = null;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Takes microseconds.
function duration(time) {
  if (time == null) return "";
  const two = (number) => String(Math.floor(number) % 60).padStart(2, "0");
  if (time >= 36e8) return `${Math.floor(time / 36e8)}h ${two(time / 6e7)}m`;
  if (time >= 6e7) return `${Math.floor(time / 6e7)}m ${two(time / 1e6)}s`;
  const [size, unit] = time >= 1e6 ? [1e6, "s"] : time >= 1e3 ? [1e3, "ms"] : [1, "µs"];
  return time ? Number((time / size).toPrecision(3)) + unit : "0";
}

const nodeNamed = (id) => run.nodes.find((node) => node.id === id);
const badge = (state) => element("span", { className: `state ${state}` }, state.replace("_", " "));
const span = (node) => (node.started == null ? null : node.settled - node.started);

function tip(event, text) {
  Object.assign($("tip"), { hidden: false, textContent: text, style: `left: ${event.clientX + 12}px; top: ${event.clientY + 12}px` });
}

function bars(waits) {
  const longest = Math.max(1, ...Object.values(waits));
  return CAUSES.map(([key, name, colour]) => {
    const bar = element("i", { style: `width: ${(100 * waits[key]) / longest}%; background: ${colour}` });
    return element("div", { className: "bar" }, element("span", {}, name), bar, element("span", {}, duration(waits[key])));
  });
}

function showSummary() {
  document.title = `opweave run ${run.id}`;
  $("run").textContent = run.id;
  $("verdict").append(badge(run.ok ? "succeeded" : "failed"));
  const over = Math.max(0, run.elapsed - run.critical.duration);
  const share = run.critical.duration ? ` (${Math.round((100 * over) / run.critical.duration)}%)` : "";
  const figures = [
    ["elapsed", duration(run.elapsed)],
    ["critical path", duration(run.critical.duration)],
    ["beyond it", duration(over) + share],
    ["with no waits or retries", duration(run.without_waits)],
    ["running, in sum", duration(run.busy)],
    [`attempts, ${count(run.failed_attempts)} failed`, count(run.attempts)],
  ];
  $("figures").append(...figures.map(([name, value]) => element("div", {}, element("b", {}, value), element("small", {}, name))));
  if (run.restarts) $("restarts").textContent = `This is start ${run.restarts + 1} of the run. What earlier ones finished shows as reused.`;
  $("path").textContent = run.critical.text;
  $("usage").hidden = !run.usage.length;
  $("usage").append(...run.usage.map((line) => element("p", {}, line)));
  $("waits").append(...bars(run.waits));
}

const tableRow = (tag, cells, properties = {}) => element("tr", properties, ...cells.map((cell) => element(tag, {}, cell)));

function showFailedItems() {
  const nodes = inOrder.filter((node) => node.failed_items.length);
  $("failed").hidden = !nodes.length;
  for (const node of nodes) {
    const failed = node.items.find(([name]) => name == "failed")[1];
    const part = failed > node.failed_items.length ? `, of which these are the first ${node.failed_items.length}` : "";
    const rows = node.failed_items.map((item) => tableRow("td", [item.position, item.element ?? "", item.attempts, item.error]));
    const table = element("table", {}, tableRow("th", ["item", "element", "attempts", "error"]), ...rows);
    $("failed").append(element("h3", {}, node.id, " ", element("small", {}, `${count(failed)} failed${part}`)), element("div", { className: "scroll" }, table));
  }
}

const childName = (child) => "  ".repeat(child.depth) + child.id;

function childDetails(node) {
  const rows = node.children.map((child) => tableRow("td", [childName(child), badge(child.state), duration(child.took)], { title: child.remarks }));
  const shown = new Set(node.children.map((child) => child.child)).size;
  const part = shown < node.child_count ? `, of which these are ${count(shown)}` : "";
  const heading = element("h3", {}, "Children ", element("small", {}, count(node.child_count) + part));
  return [heading, element("div", { className: "scroll" }, element("table", {}, ...rows))];
}

function showDetails(node) {
  const items = (node.items ?? []).filter(([, number], at) => number || at == 0);
  const facts = [
    ["op", node.op],
    ["output", node.origin],
    ["not reused", node.rerun_reason],
    ["on the critical path", node.critical ? "yes" : "no"],
    ["started at", duration(node.started)],
    ["took", duration(span(node))],
    ["running, in sum", duration(node.busy)],
    ["items", items.map(([name, number]) => `${count(number)} ${name}`).join(", ")],
    ["attempts", count(node.attempts) + (node.failed_attempts ? `, ${count(node.failed_attempts)} failed` : "")],
    ["spent", node.spent],
    ["p50, p95, max", node.p50 == null ? "" : [node.p50, node.p95, node.max].map(duration).join(", ")],
  ].filter(([, value]) => value);
  const parts = [
    element("h2", {}, node.id, badge(node.state)),
    element("p", {}, node.doc ?? ""),
    element("dl", {}, ...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)])),
    element("h3", {}, "Waited for"),
    ...bars(node.waits),
  ];
  if (node.failure) parts.push(element("h3", {}, "Why it has no output"), element("pre", {}, node.failure));
  if (node.errors.length) parts.push(element("h3", {}, "Errors of its attempts"));
  for (const error of node.errors) {
    const place = error.first_item == null ? "" : `, first at item ${error.first_item}`;
    parts.push(element("small", {}, `${count(error.count)} ×${place}`), element("pre", {}, error.message));
  }
  const others = node.failed_attempts - sum(node.errors.map((error) => error.count));
  if (others) parts.push(element("p", {}, `and ${count(others)} with other messages`));
  if (node.child_count) parts.push(...childDetails(node));
  $("details").replaceChildren(...parts);
}

const COLUMNS = [
  ["node", (node) => node.id, String],
  ["state", (node) => node.origin ?? node.state, badge],
  ["items", (node) => node.items?.[0][1], count],
  ["attempts", (node) => node.attempts, count],
  ["errors", (node) => node.failed_attempts, count],
  ["start", (node) => node.started, duration],
  ["took", span, duration],
  ["p50", (node) => node.p50, duration],
  ["p95", (node) => node.p95, duration],
  ["queued", (node) => node.waits.worker + node.waits.pool + node.waits.concurrency + node.waits.rate_limit, duration],
];
// Until a heading is clicked, the nodes are in the order of the timeline.
let order = { column: null, sign: 1 };

function showTable() {
  const headings = COLUMNS.map(([name], column) => {
    const onclick = () => {
      order = { column, sign: order.column == column ? -order.sign : column < 2 ? 1 : -1 };
      showTable();
    };
    const ariaSort = order.column == column ? (order.sign > 0 ? "ascending" : "descending") : null;
    return element("th", { ariaSort }, element("button", { onclick }, name));
  });
  $("nodes").tHead.replaceChildren(element("tr", {}, ...headings));

  const wanted = $("filter").value.toLowerCase();
  const key = COLUMNS[order.column]?.[1] ?? (() => 0);
  const nodes = inOrder.filter((node) => `${node.id} ${node.state}`.toLowerCase().includes(wanted));
  nodes.sort((a, b) => (key(a) == null) - (key(b) == null) || order.sign * ((key(a) > key(b)) - (key(a) < key(b))));
  const rows = nodes.slice(0, MAX_ROWS).flatMap((node) => {
    const cells = COLUMNS.map(([, value, show]) => element("td", {}, value(node) == null ? "" : show(value(node))));
    const onkeydown = (event) => event.key == "Enter" && select(node);
    const row = element("tr", { node, tabIndex: 0, onclick: () => select(node), onkeydown }, ...cells);
    row.classList.toggle("critical", node.critical);
    row.classList.toggle("selected", node == selected);
    const children = node.children.slice(0, CHILD_ROWS).map((child) => {
      const figures = [child.items == null ? "" : count(child.items), count(child.attempts), "", "", duration(child.took), "", "", ""];
      return tableRow("td", [`  ${childName(child)}`, badge(child.state), ...figures], { className: "child", title: child.remarks, onclick: () => select(node) });
    });
    return [row, ...children];
  });
  $("nodes").tBodies[0].replaceChildren(...rows);
  const notes = [];
  if (nodes.length > MAX_ROWS) notes.push(`${count(nodes.length - MAX_ROWS)} more: sort or filter to reach them.`);
  if (run.node_count > run.nodes.length) {
    notes.push(`Of ${count(run.node_count)} nodes, the page holds the failed and the longest ${count(run.nodes.length)}.`);
  }
  $("more").textContent = notes.join(" ");
}

function select(node) {
  selected = node;
  showDetails(node);
  for (const row of [...$("nodes").tBodies[0].rows, ...$("rates").children]) row.classList.toggle("selected", row.node == node);
  for (const box of document.querySelectorAll("[data-node]")) {
    box.classList.toggle("selected", run.nodes[box.dataset.node] == node);
  }
  drawTimeline();
}

// Opens on the first failure, else on the stage that held the run up, else on the node that took longest.
function start() {
  showSummary();
  showRates();
  showTable();
  showFailedItems();
  startTimeline();
  $("filter").oninput = showTable;
  $("graph").onclick = (event) => {
    const box = event.target.closest("[data-node]");
    if (box) select(run.nodes[box.dataset.node]);
  };
  // A picture that is a little too wide shrinks. One that would become unreadable scrolls.
  const picture = $("graph").querySelector("svg");
  if (picture) picture.style = `max-width: 100%; height: auto; min-width: ${0.7 * picture.width.baseVal.value}px`;
  const longest = run.nodes.reduce((a, b) => (span(b) > span(a) ? b : a), run.nodes[0]);
  const slowest = run.rates.filter((stage) => stage.held).sort((a, b) => b.held - a.held)[0];
  const first = run.nodes.find((node) => node.state == "failed") ?? nodeNamed(slowest?.id) ?? longest;
  if (first) select(first);
}

addEventListener("DOMContentLoaded", start);
