"use strict";

const field = (id) => document.getElementById(id);
const view = new SlideCanvas(document.querySelector("canvas"), showValue);
let runs = [];
let latest = 0; // the number of the newest choice: an answer to an older one is dropped

async function ask(what, query) {
  return (await fetch(`${what}?${new URLSearchParams(query)}`)).json();
}

// Keeps the choice if it is still among the names.
function offer(id, names, otherwise = names[0]) {
  const chosen = names.includes(field(id).value) ? field(id).value : otherwise;
  field(id).replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  field(id).disabled = names.length < 2;
}

function showValue(x, y) {
  const scores = view.scores;
  const tile = scores?.xs.findLastIndex((left, n) => {
    return left <= x && x < left + scores.side && scores.ys[n] <= y && y < scores.ys[n] + scores.side;
  });
  field("value").textContent =
    tile >= 0 ? `Tile at x=${scores.xs[tile]}, y=${scores.ys[tile]}: ${field("score").value} ${scores.values[tile]}` : "";
}

function showScores(scores) {
  view.scores = scores;
  field("verdict").textContent = scores?.verdict ?? "";
  field("value").textContent = "";
  field("bar").style.background = scores ? `linear-gradient(to right, ${scores.palette}), #e4e4e4` : "";
  const label = (text) => Object.assign(document.createElement("span"), { textContent: text });
  field("ends").replaceChildren(...(scores?.ends ?? []).map(label));
  view.redraw();
}

async function update() {
  const number = ++latest;
  const run = runs.find(({ name }) => name === field("run").value);
  offer("score", run?.scores ?? []);
  offer("target", run?.classes ?? [], run?.positive);
  const query = Object.fromEntries(["slide", "run", "score", "target"].map((id) => [id, field(id).value]));
  history.replaceState(null, "", `#${new URLSearchParams({ slide: query.slide })}`);
  try {
    const [slide, scores] = await Promise.all([
      view.slide?.id === query.slide ? view.slide : ask("slide", { slide: query.slide }),
      run ? ask("scores", query) : {},
    ]);
    if (number !== latest) return;
    if (slide !== view.slide) view.show(slide.size ? slide : null);
    showScores(scores.values ? scores : null);
    field("problem").textContent = [slide.problem, scores.problem].join(" ").trim();
  } catch {
    field("problem").textContent = "wsimil view has stopped. Start it again, and reload this page.";
  }
}

function readOptions() {
  view.options = { opacity: +field("opacity").value, outlines: field("outlines").checked, grey: field("grey").checked };
  view.redraw();
}

for (const id of ["slide", "run", "score", "target"]) field(id).addEventListener("change", update);
for (const id of ["opacity", "outlines", "grey"]) field(id).addEventListener("input", readOptions);
readOptions();
ask("contents", {}).then((contents) => {
  runs = contents.runs;
  const named = new URLSearchParams(location.hash.slice(1)).get("slide");
  offer("slide", contents.slides, contents.slides.includes(named) ? named : contents.first);
  offer("run", runs.map(({ name }) => name));
  update();
});
