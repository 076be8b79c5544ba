// Names come from users' files, so they enter the page as text nodes only.
const map = L.map("map", { maxZoom: 20, zoomSnap: 0.5, fadeAnimation: false }).setView([30, 0], 2);
L.control.scale({ imperial: false }).addTo(map);
map.attributionControl.setPrefix("Leaflet");
map.createPane("outlines").style.zIndex = 450;
const outlines = L.layerGroup().addTo(map);

const MOST_LABELS = 30;
const ORDER = ["map", "confidence", "yield", "true colour", "clear count"];
const [run, compare, swipe, divider, note] = ["run", "compare", "swipe", "divider", "note"].map(
  (id) => document.getElementById(id),
);
let layers = [];

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function key(color) {
  const made = element("span", "key");
  made.style.background = color ?? "none";
  return made;
}

const number = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });

async function get(url) {
  const response = await fetch(url);
  const body = await response.json();
  if (!response.ok) throw new Error(body.description);
  return body;
}

/** Keeps the present choice where it is still offered. */
function offer(select, values) {
  const chosen = select.value;
  select.replaceChildren(...[...new Set(values)].map((value) => new Option(value, value)));
  if (values.includes(chosen)) select.value = chosen;
}

function corners([west, south, east, north]) {
  return L.latLngBounds([south, west], [north, east < west ? east + 360 : east]);
}

function legendOf({ classes, stops, low, high, unit }) {
  if (classes) return classes.map((each) => element("div", "", key(each.color), each.name));
  const ramp = element("div", "ramp");
  ramp.style.background = `linear-gradient(to right, ${stops})`;
  const ends = [number(low), unit, number(high)].map((text) => element("span", "", text));
  return [ramp, element("div", "ends", ...ends)];
}

function zoneLabel({ zone, name, year, predicted, lower, upper, observed }, unit) {
  const range = lower == null ? "" : ` (${number(lower)} to ${number(upper)})`;
  const lines = [`Forecast for ${year}: ${number(predicted)} ${unit}${range}`];
  if (observed != null) lines.push(`Reported: ${number(observed)} ${unit}`);
  const rows = lines.map((line) => element("div", "", line));
  return element("div", "", element("b", "", name || zone), ...rows);
}

/** One side of the swipe, with its own year, layer and legend. */
class Side {
  constructor(id) {
    this.form = document.getElementById(id);
    [this.year, this.layer] = this.form.querySelectorAll("select");
    this.pane = map.createPane(id);
    this.group = L.layerGroup().addTo(map);
    this.form.addEventListener("change", () => this.draw());
  }

  async draw() {
    offer(this.year, layers.map((each) => String(each.year)).sort().reverse());
    const ofYear = layers.filter((each) => String(each.year) === this.year.value);
    const rank = (name) => (ORDER.includes(name) ? ORDER.indexOf(name) : ORDER.length);
    offer(this.layer, ofYear.map((each) => each.name).sort((a, b) => rank(a) - rank(b)));
    const chosen = ofYear.filter((each) => each.name === this.layer.value && !this.form.disabled);
    const drawing = (this.drawing = Promise.all(chosen.map((each) => this.load(each))));
    const loaded = await drawing;
    if (drawing !== this.drawing) return; // a later choice has overtaken this one
    this.group.clearLayers();
    for (const { layer } of loaded) this.group.addLayer(layer);
    const legend = loaded.length ? legendOf(loaded[0].legend) : [];
    this.form.querySelector(".legend").replaceChildren(...legend);
  }

  async load({ tiles, zones, bounds, legend }) {
    const pane = this.form.id;
    if (tiles) {
      const options = { pane, maxZoom: 20, bounds: bounds[0] > bounds[2] ? null : corners(bounds) };
      return { layer: L.tileLayer(tiles, options), legend };
    }
    const found = await get(zones);
    const layer = L.geoJSON(found, {
      pane,
      style: (f) => ({ fillColor: f.properties.color, fillOpacity: 1, color: "#555", weight: 1 }),
    });
    layer.bindTooltip((zone) => zoneLabel(zone.feature.properties, found.legend.unit), { sticky: true });
    return { layer, legend: found.legend };
  }
}

const [left, right] = [new Side("left"), new Side("right")];

function clip() {
  const size = map.getSize();
  const start = map.containerPointToLayerPoint([0, 0]);
  const end = start.add(size);
  const cut = start.x + (size.x * swipe.value) / 100;
  const between = (a, b) => `rect(${start.y}px, ${b}px, ${end.y}px, ${a}px)`;
  left.pane.style.clip = compare.checked ? between(start.x, cut) : "";
  right.pane.style.clip = between(cut, end.x);
  divider.style.left = `${swipe.value}%`;
}

async function openRun() {
  const name = run.value;
  const found = await get(`map/layers?${new URLSearchParams({ run: name })}`);
  if (name !== run.value) return;
  layers = found.layers;
  const notes = new Set(layers.map((each) => each.note));
  if (!layers.length) notes.add("This run has no raster inside the catalog's folder.");
  if (found.left_out) notes.add(`${found.left_out} older items are not shown.`);
  note.textContent = [...notes].join(" ").trim();
  if (layers.length) {
    // Imagery reaches past the boundary, and maps do not.
    const maps = layers.filter((each) => each.name === "map");
    const all = (maps.length ? maps : layers).map((each) => corners(each.bounds)).reduce((a, b) => a.extend(b));
    map.closePopup().fitBounds(all, { animate: false });
  }
  await Promise.all([left.draw(), right.draw(), drawOutlines(name)]);
}

async function drawOutlines(name) {
  outlines.clearLayers();
  const url = layers.find((each) => each.outlines)?.outlines;
  const found = url && (await get(url));
  if (!found || name !== run.value) return;
  const permanent = found.features.length <= MOST_LABELS;
  const label = { permanent, direction: "center", className: "zone" };
  outlines.addLayer(L.geoJSON(found, {
    pane: "outlines",
    interactive: !permanent,
    style: { color: "#111", weight: 1.5, fillOpacity: 0 },
    onEachFeature: (zone, layer) => layer.bindTooltip(element("span", "", zone.properties.name), label),
  }));
}

async function showHistory({ latlng }) {
  const { lng, lat } = latlng.wrap();
  const maps = await get(`map/history?lon=${lng}&lat=${lat}`);
  const rows = maps.map(({ year, name, color, confidence, id }) => {
    const cells = [[year ?? ""], [key(color), name ?? "no data"], [confidence ? `${confidence}%` : ""], [id]];
    return element("tr", "", ...cells.map((cell) => element("td", "", ...cell)));
  });
  const place = element("b", "", `${lng.toFixed(5)}, ${lat.toFixed(5)}`);
  const body = rows.length ? element("table", "", ...rows) : element("div", "", "No map covers it.");
  map.openPopup(element("div", "history", place, body), latlng, { maxWidth: 480 });
}

compare.addEventListener("change", () => {
  right.form.disabled = swipe.hidden = divider.hidden = !compare.checked;
  if (right.year.value === left.year.value && right.layer.value === left.layer.value) {
    const others = [...right.layer.options].map((o) => o.value).filter((v) => v !== left.layer.value);
    right.layer.value = others.includes("true colour") ? "true colour" : (others[0] ?? left.layer.value);
  }
  clip();
});
swipe.addEventListener("input", clip);
run.addEventListener("change", openRun);
map.on("move zoomend resize", clip).on("click", showHistory);
addEventListener("unhandledrejection", (event) => (note.textContent = event.reason.message));

async function start() {
  offer(run, await get("map/runs"));
  if (run.value) await openRun();
  else note.textContent = "The catalog has no items.";
}
start();
