"use strict";
// Names reach the page only as text nodes, never as markup.
const PAGE_SIZE = matchMedia("(max-width: 620px)").matches ? 3 : 9;
const MENUS = ["experiment", "subject", "action", "outcome"];
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("answers").textContent);
const number = (value) => value.toLocaleString("en-GB");
let start = 0;

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function card(found, row) {
  const stimulus = found.stimulus[row], run = data.run[found.run[row]], credit = found.credit[row];
  const truth = found.labels[found.label[row]];
  const outcome = credit === 1000 ? "right" : credit ? "tied first" : `rank ${found.rank[row]}`;
  const label = truth.map((action) => data.actions[action]).join("; ");
  const title = make("div", "",
    make("b", "", label),
    make("span", "", data.stimulus[stimulus] === label ? "" : data.stimulus[stimulus]),
    make("span", "", [data.subject[found.subject[row]], run && `run ${run}`, outcome].filter(Boolean).join(" · ")));
  const head = make("div", "head", title), bars = make("ol", "");
  if (data.pictures[stimulus]) head.prepend(Object.assign(new Image(), { src: data.pictures[stimulus], alt: "" }));
  found.best[row].forEach((action, place) => {
    const share = found.probability[row][place] / 10;
    if (share < 0) return; // the fold had fewer than five candidates
    const bar = make("li", truth.includes(action) ? "true" : "",
      make("span", "", data.actions[action]), make("span", "", `${share.toFixed(1)}%`));
    bar.style.setProperty("--share", `${share}%`);
    bars.append(bar);
  });
  return make("div", "card", head, bars);
}

function show(from) {
  const [experiment, subject, action, outcome] = MENUS.map((id) => byId(id).value);
  const found = data.experiments[experiment];
  const chosen = [...found.rank.keys()].filter((row) =>
    (subject === "" || found.subject[row] === Number(subject)) &&
    (action === "" || found.labels[found.label[row]].includes(Number(action))));
  const rows = chosen.filter((row) => !outcome || (found.credit[row] === 1000) === (outcome === "right"));
  const right = chosen.reduce((sum, row) => sum + found.credit[row], 0) / chosen.length / 10;
  const shown = rows.slice(from, from + PAGE_SIZE);
  const tally = `${number(from + 1)}–${number(from + shown.length)} of ${number(rows.length)}` +
    (outcome ? "" : `, ${right.toFixed(1)}% right`);
  start = from;
  byId("cards").replaceChildren(...shown.map((row) => card(found, row)));
  byId("status").dataset.verdict = found.verdict;
  byId("status").replaceChildren(
    make("b", "", found.name), " (", make("span", "verdict", found.verdict), "). ",
    shown.length ? tally : "No response matches.");
  // A button that was really disabled would drop the keyboard's focus.
  byId("previous").ariaDisabled = start === 0;
  byId("next").ariaDisabled = start + PAGE_SIZE >= rows.length;
}

// The choices live in the history's entry, so that Back and Reload bring the menus and the cards back together.
function remember() {
  history.replaceState({ menus: MENUS.map((id) => byId(id).selectedIndex), start }, "");
}

function restore() {
  const { menus = [], start = 0 } = history.state ?? {};
  MENUS.forEach((id, n) => { byId(id).selectedIndex = menus[n] < byId(id).length ? menus[n] : 0; });
  show(start);
}

function go(from) {
  show(from);
  remember();
}

const lists = { experiment: data.experiments.map((found) => found.name), subject: data.subject, action: data.actions };
for (const [id, names] of Object.entries(lists)) byId(id).append(...names.map((name, n) => new Option(name, n)));
for (const id of MENUS) byId(id).addEventListener("change", () => go(0));
for (const [id, step] of [["previous", -PAGE_SIZE], ["next", PAGE_SIZE]]) {
  byId(id).addEventListener("click", () => byId(id).ariaDisabled === "true" || go(start + step));
}
addEventListener("hashchange", remember);
addEventListener("pageshow", restore);
restore();
