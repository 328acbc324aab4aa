
// The text around the lanes, and the start.

const MOST_SITES = 100;

/** Shows the site's longest slice and dims the other sites, or undoes that. */
function choose(site, row) {
  const wasChosen = row.classList.contains("chosen");
  document.querySelector(".chosen")?.classList.remove("chosen");
  row.classList.toggle("chosen", !wasChosen);
  view.site = wasChosen ? null : labels[site.label].place;
  if (!wasChosen) {
    fit(site.start, site.end);
    scroller.scrollTop = lanes[site.lane].middle - view.height + 2 * ROW;
    scroller.scrollIntoView({ block: "nearest" });
  }
  redraw();
}

function siteRow(site) {
  const label = labels[site.label];
  const [row, place, swatch] = [element("tr"), element("td"), element("span", "", "swatch")];
  swatch.style.background = label.colour;
  place.append(swatch, element("button", label.place), element("span", label.name, "name"));
  const numbers = [duration(site.longest), duration(site.total), site.count.toLocaleString("en")];
  row.append(place, element("td", [KINDS.get(label.kind) ?? label.kind, label.doing].filter(Boolean).join(", ")));
  row.append(...numbers.map((text) => element("td", text, "number")));
  row.title = [label.stack, "Click to see its longest poll"].filter(Boolean).join("\n\n");
  row.onclick = () => choose(site, row);
  return row;
}

function sortSites(by) {
  for (const button of document.querySelectorAll("[data-sort]")) {
    button.parentNode.ariaSort = button.dataset.sort === by ? "descending" : null;
    button.onclick = () => sortSites(button.dataset.sort);
  }
  trace.sites.sort((a, b) => b[by] - a[by]);
  byId("sites").replaceChildren(...trace.sites.slice(0, MOST_SITES).map(siteRow));
  view.site = null;
  redraw();
}

{
  const polls = trace.sites
    .filter((site) => labels[site.label].kind !== "in_place")
    .reduce((sum, site) => sum + site.count, 0);
  const ps = lanes.filter((lane) => lane.isP);
  const marks = [...SHAPES.keys()]
    .map((kind, index) => [ps.reduce((sum, lane) => sum + marksByKind(lane)[index].length, 0), kind])
    .filter(([count]) => count > 0);
  const counts = [[polls, "poll"], [ps.length, "P"], [lanes.length - ps.length, "M"], ...marks];
  byId("summary").textContent = [duration(trace.end), ...counts.map((pair) => counted(...pair))].join(" · ");
  byId("title").textContent = document.title = trace.title;
  byId("notes").append(...trace.notes.map((note) => element("p", note, "note")));
  const left = trace.sites.length - MOST_SITES;
  byId("more").textContent = left > 0 ? `And ${counted(left, "more row")}.` : polls ? "" : "No task ran during this trace.";
  byId("delays").hidden = !trace.delays;
  if (trace.delays) {
    const cells = [trace.delays.count.toLocaleString("en"), ...trace.delays.percentiles.map(duration)];
    byId("percentiles").append(...cells.map((text) => element("td", text, "number")));
  }
  sortSites("longest");
  showAddress();
  resize();
}
