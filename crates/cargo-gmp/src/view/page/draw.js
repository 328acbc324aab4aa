
// Draws the lanes. A frame costs a search for each pixel of each visible row, however many slices
// there are.

const [GUTTER, AXIS, MARKS, HOLDS, ROW, GAP] = [140, 26, 11, 16, 20, 5];
/** All arrows are drawn if no more slices than this are in sight. */
const MOST_ARROWS = 60;
const FONT = "12px system-ui, sans-serif";

const [scroller, canvas] = [byId("lanes"), byId("canvas")];
const pen = canvas.getContext("2d");

/** What is in sight, and what stands out. */
const view = { from: 0, to: Math.max(trace.end, 1), width: 0, height: 0, hovered: null, site: null };

/** Each row of each lane, with its place from the top. */
const bands = [];
const fullHeight = lanes.reduce((top, lane) => {
  lane.top = top;
  top += lane.isP ? 1 : GAP;
  const add = (row, height, type) => {
    bands.push({ lane, row, top, height, type });
    top += height;
  };
  if (lane.isP) {
    add(lane.marks, MARKS, "marks");
    add(lane.holds, HOLDS, "holds");
  }
  lane.middle = top + ROW / 2;
  lane.rows.forEach((row) => add(row, ROW, "slices"));
  lane.height = top + GAP - lane.top;
  return top + GAP;
}, AXIS);

const perPixel = () => (view.to - view.from) / Math.max(view.width - GUTTER, 1);
const xOf = (time) => GUTTER + (time - view.from) / perPixel();
const timeAt = (x) => view.from + (x - GUTTER) * perPixel();
const inSight = ({ top, height }) => top + height > scroller.scrollTop && top < scroller.scrollTop + view.height;

let colours = {};
let isDue = false;

function redraw() {
  if (!isDue) requestAnimationFrame(draw);
  isDue = true;
}

function resize() {
  const style = getComputedStyle(document.documentElement);
  const names = "paper band ink faint rule retake handoff steal overflow slow".split(" ");
  colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  view.height = Math.min(fullHeight, Math.floor(innerHeight * 0.65));
  canvas.style.height = `${view.height}px`;
  byId("below").style.height = `${fullHeight - view.height}px`;
  view.width = scroller.clientWidth;
  [canvas.width, canvas.height] = [view.width, view.height].map((size) => Math.round(size * devicePixelRatio));
  draw();
}

function box(colour, x, y, width, height) {
  pen.fillStyle = colour;
  pen.fillRect(x, y, width, height);
}

/** Writes as much of `text` as fits. A path keeps its end. */
function write(colour, text, x, y, room = Infinity, keepEnd = false) {
  const width = room < 12 ? Infinity : pen.measureText(text).width;
  const kept = Math.floor((text.length * (room - 12)) / width);
  if (width > room && kept < 4) return;
  pen.fillStyle = colour;
  pen.fillText(width <= room ? text : keepEnd ? `…${text.slice(-kept)}` : `${text.slice(0, kept)}…`, x, y);
}

function draw() {
  isDue = false;
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, -scroller.scrollTop * devicePixelRatio);
  Object.assign(pen, { font: FONT, textBaseline: "middle" });
  box(colours.paper, 0, scroller.scrollTop, view.width, view.height);
  const visible = lanes.filter(inSight);
  for (const lane of visible) {
    if (lane.isP) box(colours.band, 0, lane.top, view.width, lane.height);
    box(colours.rule, 0, lane.top, view.width, 1);
  }
  const ticks = axisTicks();
  for (const { x } of ticks) box(colours.rule, x, scroller.scrollTop, 1, view.height);
  const shown = bands.filter(inSight);
  shown.forEach((band) => (band.type === "marks" ? drawMarks(band) : drawSlices(band)));
  drawArrows(shown);

  for (const lane of visible) {
    const y = lane.isP ? lane.top + lane.height / 2 : lane.middle;
    box(lane.isP ? colours.band : colours.paper, 0, lane.top + 1, GUTTER, lane.height - 1);
    pen.font = `bold ${FONT}`;
    const width = pen.measureText(lane.short).width;
    if (!lane.isP) box(lane.colour, 6, y - HOLDS / 2 - 1, width + 8, HOLDS);
    write(lane.isP ? colours.ink : "#ffffff", lane.short, 10, y);
    const indent = 20 + width;
    pen.font = FONT;
    write(colours.faint, lane.name.slice(lane.short.length + 1), indent, y, GUTTER - indent - 4);
  }
  box(colours.rule, GUTTER - 1, scroller.scrollTop, 1, view.height);
  drawAxis(ticks, scroller.scrollTop);
}

function axisTicks() {
  const [size, unit] = unitFor(view.to);
  const digitsFor = (step) => Math.max(0, -Math.floor(Math.log10(step / size) + 1e-9));
  const least = Math.max(1, (70 + 8 * digitsFor(70 * perPixel())) * perPixel());
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor >= least);
  const first = Math.ceil(view.from / step) * step;
  return Array.from({ length: Math.floor((view.to - first) / step) + 1 }, (_, i) => ({
    x: Math.round(xOf(first + i * step)),
    text: `${((first + i * step) / size).toFixed(digitsFor(step))} ${unit}`,
  }));
}

function drawAxis(ticks, top) {
  box(colours.paper, 0, top, view.width, AXIS);
  box(colours.rule, 0, top + AXIS, view.width, 1);
  write(colours.faint, `${duration(view.to - view.from)} shown`, 10, top + AXIS / 2);
  for (const { x, text } of ticks) {
    box(colours.rule, x, top + 6, 1, AXIS - 6);
    if (x + 4 + pen.measureText(text).width < view.width) write(colours.faint, text, x + 4, top + AXIS / 2);
  }
  for (const time of trace.drops) {
    if (time >= view.from && time <= view.to) box(colours.retake, xOf(time) - 2, top + AXIS - 6, 2, 6);
  }
}

function drawSlices({ row, top, height, type }) {
  const pixel = perPixel();
  for (let i = row.seek(view.from); i < row.length && row.start[i] < view.to; ) {
    const label = labels[slices.label[row.ids[i]]];
    const left = Math.max(xOf(row.start[i]), GUTTER);
    const width = Math.min(xOf(row.end[i]), view.width) - left;
    const isHold = type === "holds";
    const strength = isHold || view.site === null || view.site === label.place ? 1 : 0.3;
    if (width >= 1) {
      pen.globalAlpha = strength;
      box(label.colour, left, top, width > 4 ? width - 0.5 : width, height - 1);
      const ink = isHold ? "#ffffff" : strength < 1 ? colours.ink : "#1c2330";
      const title = label.function || label.name;
      write(ink, title || label.site, left + 4, top + height / 2, width - 6, !label.name || !!label.function);
      i++;
    } else {
      // All that end in this pixel share it, and it is as strong as they are busy.
      const next = Math.max(i + 1, row.seek(timeAt(Math.floor(left) + 1)));
      pen.globalAlpha = strength * Math.min(1, 0.55 + (row.busy[next] - row.busy[i]) / pixel);
      box(label.colour, Math.floor(left), top, 1, height - 1);
      i = next;
    }
  }
  pen.globalAlpha = 1;
  if (view.hovered?.band.row === row) {
    const { index } = view.hovered;
    const left = Math.max(xOf(row.start[index]), 0);
    pen.strokeStyle = colours.ink;
    pen.strokeRect(left, top + 0.5, Math.max(Math.min(xOf(row.end[index]), view.width + 2) - left, 1), height - 2);
  }
}

/** Outlines around the origin. Of marks that crowd, the first kind here is on top. */
const SHAPES = new Map([
  ["retake", new Path2D("M-5-5H5L0 5Z")],
  ["handoff", new Path2D("M0-5L4.5 0L0 5L-4.5 0Z")],
  ["slow", new Path2D("M-4 4H4L0-4Z")],
  ["overflow", new Path2D("M-3-3H3V3H-3Z")],
  ["steal", new Path2D("M-2.5 0a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0-5 0")],
]);

/** A row for each kind of mark, so that a crowd of steals hides no retake. */
function marksByKind(lane) {
  return (lane.marksByKind ??= [...SHAPES.keys()].map((kind) => {
    const ids = lane.marks.ids.filter((id) => labels[slices.label[id]].kind === kind);
    const times = Float64Array.from(ids, (id) => slices.start[id]);
    return Object.assign(new Row(ids, times, times), { kind });
  }));
}

function drawMarks({ lane, top, height }) {
  for (const row of [...marksByKind(lane)].reverse()) {
    pen.fillStyle = colours[row.kind];
    for (let i = row.seek(view.from); i < row.length && row.start[i] <= view.to; ) {
      pen.save();
      pen.translate(xOf(row.start[i]), top + height / 2);
      pen.fill(SHAPES.get(row.kind));
      pen.restore();
      i = Math.max(i + 1, row.seek(row.start[i] + 3 * perPixel()));
    }
  }
}

function drawArrows(shown) {
  const ranges = shown
    .filter((band) => !band.lane.isP)
    .map((band) => [band, band.row.seek(view.from), Math.min(band.row.seek(view.to) + 1, band.row.length)]);
  if (ranges.reduce((sum, [, first, stop]) => sum + stop - first, 0) <= MOST_ARROWS) {
    for (const [band, first, stop] of ranges) {
      for (let i = first; i < stop; i++) drawArrow(band, i, colours.faint);
    }
  }
  if (view.hovered?.band.type === "slices") drawArrow(view.hovered.band, view.hovered.index, colours.ink);
}

function drawArrow({ row, top, height }, index, colour) {
  const id = row.ids[index];
  const origin = lanes[slices.wokenOn[id]];
  const [tail, head] = [slices.start[id] - slices.waited[id], slices.start[id]].map(xOf);
  if (!origin || head < GUTTER || head > view.width) return;
  const [x, y] = [Math.max(tail, -view.width), top + height / 2];
  if (origin.middle === y && head - tail < 8) return;
  const bend = Math.max(12, Math.min(60, (head - x) / 2));
  const lift = origin.middle === y ? 14 : 0;
  pen.strokeStyle = pen.fillStyle = colour;
  pen.beginPath();
  pen.moveTo(x, origin.middle);
  pen.bezierCurveTo(x + bend, origin.middle - lift, head - bend, y - lift, head - 4, y);
  pen.stroke();
  pen.fill(new Path2D(`M${head} ${y}l-6-3v6Z M${x - 2} ${origin.middle}a2 2 0 1 0 4 0a2 2 0 1 0-4 0`));
}
