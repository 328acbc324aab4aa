// Turns what page.rs has packed into rows of slices. Times are nanoseconds.
//
// The trace's text reaches the page only through `textContent` and `fillText`.

const byId = (id) => document.getElementById(id);
const trace = JSON.parse(byId("data").textContent);
const { labels, lanes } = trace;

const KINDS = new Map([
  ["poll", "task"],
  ["local", "LocalSet task"],
  ["root", "block_on future"],
  ["blocking", "spawn_blocking"],
  ["in_place", "block_in_place"],
]);
/** Sites are light, and Ms are dark. */
const M_PALETTE = ["#3b5bdb", "#0b7a75", "#9c36b5", "#5c7c0f", "#a8520e", "#1c6fa8", "#b0285f", "#56627a"];
const PALETTE = [
  "#f59e8b", "#7db7f0", "#86d0a0", "#f3cd6b", "#c3a6ee",
  "#6fd0d3", "#f0a3cd", "#b9d56f", "#f5b373", "#a3b1f2",
];

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function duration(nanos) {
  const [size, unit] = unitFor(nanos);
  return `${Number((nanos / size).toPrecision(3))} ${unit}`;
}

function unitFor(nanos) {
  return [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => nanos >= size) ?? [1, "ns"];
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Every slice and mark of the trace, as columns. */
const slices = (() => {
  const text = atob(byId("slices").textContent);
  byId("slices").remove();
  let at = 0;
  const next = () => {
    for (let number = 0, scale = 1; ; scale *= 128) {
      const byte = text.charCodeAt(at++);
      number += (byte & 127) * scale;
      if (!(byte & 128)) return number;
    }
  };
  const sizes = lanes.flatMap((lane) => [lane.marks, ...lane.rows]);
  const total = sizes.reduce((sum, size) => sum + size, 0);
  const [start, end, task, waited] = [0, 0, 0, 0].map(() => new Float64Array(total));
  const [label, p, wokenOn] = [0, 0, 0].map(() => new Int32Array(total));
  const unfinished = new Uint8Array(total);
  let id = 0;
  for (const size of sizes) {
    for (let time = 0, stop = id + size; id < stop; id++) {
      start[id] = time += next();
      end[id] = time + next();
      label[id] = next();
      task[id] = next();
      const both = next();
      p[id] = Math.floor(both / 2) - 1;
      unfinished[id] = both % 2;
      wokenOn[id] = next() - 1;
      waited[id] = next();
    }
  }
  return { start, end, task, waited, label, p, wokenOn, unfinished };
})();

/** Stretches of time that do not overlap, in order. Each shows a slice, or a part of one. */
class Row {
  constructor(ids, start, end) {
    Object.assign(this, { ids, start, end, length: ids.length });
    /** The time that all before each index take. */
    this.busy = new Float64Array(ids.length + 1);
    for (let i = 0; i < ids.length; i++) this.busy[i + 1] = this.busy[i] + end[i] - start[i];
  }

  static of(first, length) {
    const part = (column) => column.subarray(first, first + length);
    return new Row(new Int32Array(length).map((_, i) => first + i), part(slices.start), part(slices.end));
  }

  /** The index of the first that ends at `time` or later. */
  seek(time) {
    let [low, high] = [0, this.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.end[middle] < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

/** What ran on a P: the parts of its Ms' slices that lie within their holds. */
function ranOn(holds, msByName) {
  const [ids, start, end] = [[], [], []];
  for (let hold = 0; hold < holds.length; hold++) {
    const row = msByName.get(labels[slices.label[holds.ids[hold]]].name)?.rows[0];
    const [from, to] = [holds.start[hold], holds.end[hold]];
    for (let i = row?.seek(from); i < row?.length && row.start[i] < to; i++) {
      ids.push(row.ids[i]);
      start.push(Math.max(from, row.start[i]));
      end.push(Math.min(to, row.end[i]));
    }
  }
  return new Row(Int32Array.from(ids), Float64Array.from(start), Float64Array.from(end));
}

{
  let first = 0;
  const take = (length) => Row.of((first += length) - length, length);
  for (const lane of lanes) {
    lane.marks = take(lane.marks);
    lane.rows = lane.rows.map(take);
    lane.short = lane.name.split(" ")[0];
  }
  const ms = lanes.filter((lane) => !lane.isP);
  ms.forEach((lane, index) => (lane.colour = M_PALETTE[index % M_PALETTE.length]));
  const msByName = new Map(ms.map((lane) => [lane.short, lane]));
  for (const lane of lanes.filter((lane) => lane.isP)) {
    lane.holds = lane.rows[0];
    lane.rows = [ranOn(lane.holds, msByName)];
  }

  // A long poll goes by the function in which it was caught, and any other by its spawn site.
  for (const label of labels) label.place = label.function || label.site;
  // The table's order, so that the places that matter most have colours of their own.
  const ranks = new Map();
  for (const { label } of trace.sites) {
    if (!ranks.has(labels[label].place)) ranks.set(labels[label].place, ranks.size);
  }
  for (const label of labels) {
    const holder = label.kind === "hold" ? msByName.get(label.name) : null;
    label.colour = holder?.colour ?? PALETTE[(ranks.get(label.place) ?? 0) % PALETTE.length];
  }
}
