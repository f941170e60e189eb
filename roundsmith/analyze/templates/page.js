"use strict";
// Draws the timeline, and links it with the spec and the assembly. timeline.py describes the data.
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const codeRows = [...byId("code").children];
const chart = byId("chart"), names = byId("names"), scroller = byId("scroller"), tip = byId("tip");
const PORT_HEIGHT = 16, HOME_HEIGHT = 11, STALL_HEIGHT = 22, AXIS_HEIGHT = 18, GAP = 6, NAMES_WIDTH = 112;
const STALL_COLOURS = ["#d9434e", "#7a2e8e", "#39465e", "#c77700", "#0f766e", "#8a8f99"];
const chain = new Set(data.chain);
let scale = 0, picked = { line: "", row: -1 }, marks = [];

const lost = new Map();
for (const [cause, , , cycles] of data.stalls) lost.set(cause, (lost.get(cause) || 0) + cycles);
const causes = [...lost.keys()].sort((a, b) => lost.get(b) - lost.get(a));
const stallColour = cause => STALL_COLOURS[Math.min(causes.indexOf(cause), STALL_COLOURS.length - 1)];

function add(parent, tag, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const name in attributes) element.setAttribute(name, attributes[name]);
  element.textContent = text;
  return parent.appendChild(element);
}

function mark(kind, row, from, to, y, height, words) {
  const colour = row < 0 ? "c" : codeRows[row].classList[0], width = (to - from) * scale;
  const shown = Math.max(width - (width > 3 ? 1 : 0), 0.5);
  const element = add(chart, "rect", { class: `${kind} ${colour}`, x: from * scale, y, width: shown, height });
  marks.push(Object.assign(element, { row, words }));
  return element;
}

function lane(file, name, y, height, isShaded) {
  if (isShaded) add(chart, "rect", { class: "band", x: 0, y, width: "100%", height });
  const baseline = y + height / 2 + 3.5;
  if (file) add(names, "text", { class: "file", x: 12, y: baseline }, file);
  add(names, "text", { x: NAMES_WIDTH - 6, y: baseline, "text-anchor": "end" }, name);
}

function drawPorts(top) {
  const title = data.inOrder ? "pipes" : "ports";
  data.ports.forEach((port, n) => lane(n ? "" : title, port, top + n * PORT_HEIGHT, PORT_HEIGHT, n % 2 === 0));
  for (const [port, row, step, issued, started, done] of data.uops) {
    const kind = step < 0 ? "uop other" : chain.has(step) ? "uop critical" : "uop";
    const words = `${data.ports[port]}: issued at ${issued}, starts at ${started}, result at ${done}`;
    const until = data.inOrder ? Math.max(done, started + 1) : started + data.tick;
    mark(kind, row, started, until, top + port * PORT_HEIGHT + 1, PORT_HEIGHT - 2, words);
  }
  return top + data.ports.length * PORT_HEIGHT + GAP;
}

// A stall ends where the µop that it held up issues. Part of a cycle's slots makes a lower bar.
function drawStalls(top) {
  lane("stalls", "", top, STALL_HEIGHT, true);
  for (const [cause, row, issued, cycles] of data.stalls) {
    const height = STALL_HEIGHT * Math.min(1, cycles), from = Math.max(0, issued - Math.max(1, cycles));
    const words = `${cycles} cycle${cycles === 1 ? "" : "s"} of issue lost before this, to ${cause}`;
    const bar = mark("stall", row, from, issued, top + STALL_HEIGHT - height, height, words);
    bar.style.setProperty("--c", stallColour(cause));
  }
  return top + STALL_HEIGHT;
}

function drawHomes(top) {
  let y = top, file = "";
  data.homes.forEach((home, n) => {
    if (home.file !== file) y += GAP;
    lane(home.file === file ? "" : home.file, home.name, y, HOME_HEIGHT, n % 2);
    file = home.file;
    for (const [row, from, to] of home.lives) {
      const words = `${home.name} is live from ${from} to ${to}` + (row < 0 ? ", set before this trip" : "");
      mark("life", row, from, Math.max(to, from + 0.5), y + 2, HOME_HEIGHT - 4, words);
    }
    y += HOME_HEIGHT;
  });
  return y + GAP;
}

function draw(wanted) {
  const before = scale, least = (scroller.clientWidth - 1) / data.cycles;
  const middle = before && (scroller.scrollLeft + scroller.clientWidth / 2) / before;
  scale = Math.max(least, Math.min(wanted, 48));
  chart.replaceChildren();
  names.replaceChildren();
  marks = [];
  lane("cycle", "", 0, AXIS_HEIGHT, false);
  const every = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000].find(n => n * scale >= 48) || 5000;
  for (let cycle = 0; cycle < data.cycles; cycle += every) {
    add(chart, "line", { x1: cycle * scale - 0.5, x2: cycle * scale - 0.5, y1: 4, y2: "100%" });
    add(chart, "text", { x: cycle * scale + 3, y: 13 }, cycle);
  }
  const height = drawHomes(drawStalls(drawPorts(AXIS_HEIGHT)));
  for (const [svg, width] of [[chart, data.cycles * scale], [names, NAMES_WIDTH]]) {
    svg.setAttribute("width", width);
    svg.setAttribute("height", height);
  }
  if (before) scroller.scrollLeft = middle * scale - scroller.clientWidth / 2;
  paint();
}

function paint() {
  const lineOf = row => (row < 0 ? "" : codeRows[row].dataset.line);
  const show = (element, line, isHere) => {
    element.classList.toggle("on", isHere || (line !== "" && line === picked.line));
    element.classList.toggle("here", isHere);
  };
  for (const row of byId("spec").querySelectorAll("div")) show(row, "", row.dataset.line === picked.line);
  codeRows.forEach((element, row) => show(element, lineOf(row), row === picked.row));
  for (const each of marks) show(each, lineOf(each.row), each.row >= 0 && each.row === picked.row);
  chart.classList.toggle("picking", picked.line !== "" || picked.row >= 0);
}

// It scrolls one pane, and never the whole page.
function reveal(pane, ...selectors) {
  const element = selectors.map(selector => pane.querySelector(selector)).find(Boolean);
  if (!element) return;
  const box = element.getBoundingClientRect(), frame = pane.getBoundingClientRect();
  if (pane === scroller) {
    if (box.left < frame.left || box.right > frame.right) pane.scrollLeft += box.left - frame.left - frame.width / 3;
  } else if (box.top < frame.top || box.bottom > frame.bottom) {
    pane.scrollTop += box.top - frame.top - frame.height / 2;
  }
}

function pick(line, row = -1, from = null) {
  picked = from && line === picked.line && row === picked.row ? { line: "", row: -1 } : { line, row };
  paint();
  for (const pane of [byId("spec"), byId("code"), scroller]) {
    if (pane !== from) reveal(pane, ".here:not(.other)", ".on:not(.other)");
  }
}

function pickRow(row, from) {
  pick(row >= 0 ? codeRows[row].dataset.line : "", row >= 0 ? row : -1, from);
}

function pickInSpec(event) {
  const row = event.target.closest("div[tabindex]");
  if (row && (event.type === "click" || event.key === "Enter")) pick(row.dataset.line, -1, byId("spec"));
}

function showTip(event) {
  const { row, words } = event.target, code = codeRows[row];
  tip.hidden = !words;
  if (!words) return;
  const line = code?.dataset.line && byId("spec").querySelector(`[data-line="${code.dataset.line}"] code`);
  const section = code?.dataset.section && `section ${code.dataset.section}`;
  const lines = [code?.querySelector("code").textContent, words, line && line.textContent.trim(), section];
  tip.textContent = lines.filter(Boolean).join("\n");
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${Math.max(0, event.clientY - tip.offsetHeight - 12)}px`;
}

function writeLegend() {
  const legend = byId("legend");
  legend.append(causes.length ? "Stalls, by cause:" : "No issue slot is lost here.");
  for (const cause of causes) {
    add(legend, "i", { style: `--c: ${stallColour(cause)}` });
    legend.append(cause);
  }
  const hidden = data.hiddenSlots ? ` Less used stack slots that are not shown: ${data.hiddenSlots}.` : "";
  add(legend, "span", { style: "float: right" }, `A value lives from the issue of its writer to that of its last reader.${hidden}`);
}

byId("spec").onclick = byId("spec").onkeydown = pickInSpec;
byId("code").onclick = event => pickRow(codeRows.indexOf(event.target.closest("div")), byId("code"));
chart.onclick = event => pickRow(event.target.row, scroller);
chart.onmousemove = showTip;
chart.onmouseleave = () => (tip.hidden = true);
byId("chain").onchange = event => chart.classList.toggle("chained", event.target.checked);
byId("in").onclick = () => draw(scale * 1.5);
byId("out").onclick = () => draw(scale / 1.5);
byId("fit").onclick = () => draw(0);
for (const link of document.querySelectorAll("a[href^='#L']")) {
  link.onclick = () => {
    pick(link.hash.slice(1));
    byId("spec").scrollIntoView({ block: "nearest" });
  };
}
onkeydown = event => event.key === "Escape" && pick("");
onhashchange = () => pick(location.hash.slice(1));

writeLegend();
names.setAttribute("width", NAMES_WIDTH);
draw(9);
// Start at the lines that make the kernel, and not at the head of the file.
const costly = [...byId("spec").querySelectorAll("div[tabindex]")];
const middle = costly[Math.floor(costly.length / 2)];
if (middle) reveal(byId("spec"), `[data-line="${middle.dataset.line}"]`);
if (location.hash) onhashchange();
