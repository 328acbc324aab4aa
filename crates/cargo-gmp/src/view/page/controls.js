
// Zooming, moving and hovering.

/** The shortest time that can fill the view. */
const CLOSEST = 100;
/** How many pixels from a slice or a mark still count as on it. */
const REACH = 4;

const tip = byId("tip");
let addressTimer = 0;

function show(from, to) {
  const whole = Math.max(trace.end, CLOSEST);
  const length = Math.min(Math.max(to - from, CLOSEST), whole);
  view.from = Math.max(0, Math.min(from, whole - length));
  view.to = view.from + length;
  hover(null);
  // The address keeps the place, in microseconds. Browsers limit how often it may change.
  clearTimeout(addressTimer);
  const place = `#${(view.from / 1e3).toFixed(3)}-${(view.to / 1e3).toFixed(3)}`;
  addressTimer = setTimeout(() => history.replaceState(null, "", place), 300);
}

function showAddress() {
  const [, from, to] = location.hash.match(/^#(\d+\.?\d*)-(\d+\.?\d*)$/) ?? [, 0, trace.end / 1e3];
  show(from * 1e3, to * 1e3);
}

function zoom(factor, around = (view.from + view.to) / 2) {
  factor = Math.max(factor, CLOSEST / (view.to - view.from));
  show(around - (around - view.from) * factor, around + (view.to - around) * factor);
}

const move = (pixels) => show(view.from + pixels * perPixel(), view.to + pixels * perPixel());
const fit = (start, end) => show(start - (end - start) / 4, end + (end - start) / 4);

/** The slice or mark under the pointer, or the nearest within reach. */
function find({ offsetX: x, offsetY }) {
  const y = offsetY + scroller.scrollTop;
  const band = bands.find(({ top, height }) => y >= top && y < top + height);
  if (!band || x < GUTTER || offsetY < AXIS) return null;
  const time = timeAt(x);
  for (const row of band.type === "marks" ? marksByKind(band.lane) : [band.row]) {
    const away = (i) => (i >= 0 && i < row.length ? Math.max(row.start[i] - time, time - row.end[i], 0) : Infinity);
    const after = row.seek(time);
    const index = away(after - 1) < away(after) ? after - 1 : after;
    if (away(index) <= REACH * perPixel()) return { band: { ...band, row }, index, id: row.ids[index] };
  }
  return null;
}

function describe({ band, id }) {
  const { kind, name, site, place, doing, stack } = labels[slices.label[id]];
  const at = `at ${(slices.start[id] / 1e6).toFixed(3)} ms`;
  const length = duration(slices.end[id] - slices.start[id]);
  const when = slices.unfinished[id] ? `${length} and not ended, began ${at}` : `${length}, began ${at}`;
  if (band.type === "marks") return [`${kind} ${at}`, `${band.lane.short}: ${name}`];
  if (band.type === "holds") return [`${name} holds ${band.lane.short}`, when];
  const origin = lanes[slices.wokenOn[id]];
  return [
    doing ? `${place}, ${doing}` : site,
    [KINDS.get(kind) ?? kind, slices.task[id] && `#${slices.task[id]}`, name && `“${name}”`].filter(Boolean).join(" "),
    when + (slices.p[id] < 0 ? "" : ` on P${slices.p[id]}`),
    origin && `waited ${duration(slices.waited[id])} since ${origin.short} woke it`,
    doing && `spawned at ${site}`,
    stack,
  ].filter(Boolean);
}

function hover(event) {
  view.hovered = event && find(event);
  tip.hidden = !view.hovered;
  if (view.hovered) {
    tip.replaceChildren(...describe(view.hovered).map((line) => element("div", line)));
    tip.classList.toggle("with-stack", !!labels[slices.label[view.hovered.id]].stack);
    Object.assign(tip.style, { left: 0, top: 0 });
    const left = Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20));
    const top = Math.max(0, Math.min(event.clientY + 18, innerHeight - tip.offsetHeight - 4));
    Object.assign(tip.style, { left: `${left}px`, top: `${top}px` });
  }
  redraw();
}

let grip = null;
canvas.onpointerdown = (event) => {
  grip = event;
  canvas.setPointerCapture(event.pointerId);
  hover(event);
};
canvas.onpointermove = (event) => {
  if (!grip) return hover(event);
  scroller.scrollTop += grip.clientY - event.clientY;
  move(grip.clientX - event.clientX);
  grip = event;
};
canvas.onpointerup = canvas.onpointercancel = () => (grip = null);
canvas.onpointerleave = () => hover(null);
canvas.ondblclick = (event) => {
  const found = find(event);
  if (found && found.band.type !== "marks") fit(slices.start[found.id], slices.end[found.id]);
  else zoom(0.2, timeAt(event.offsetX));
};
canvas.onwheel = (event) => {
  // Over the names, the wheel scrolls the lanes.
  if (event.offsetX < GUTTER) return;
  event.preventDefault();
  const [across, down] = [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? 30 : 1));
  if (event.shiftKey || Math.abs(across) > Math.abs(down)) move(across || down);
  else zoom(Math.exp(down * (event.ctrlKey ? 0.01 : 0.003)), timeAt(event.offsetX));
};

const ACTIONS = {
  in: () => zoom(0.5),
  out: () => zoom(2),
  all: () => show(0, trace.end),
  left: () => move(-view.width / 8),
  right: () => move(view.width / 8),
};
const KEYS = { w: "in", "+": "in", s: "out", "-": "out", 0: "all", a: "left", arrowleft: "left", d: "right", arrowright: "right" };
for (const id of ["in", "out", "all"]) byId(id).onclick = ACTIONS[id];
onkeydown = (event) => {
  if (!event.ctrlKey && !event.metaKey && !event.altKey) ACTIONS[KEYS[event.key.toLowerCase()]]?.();
};
scroller.onscroll = () => hover(null);
onhashchange = showAddress;
onresize = matchMedia("(prefers-color-scheme: dark)").onchange = resize;
