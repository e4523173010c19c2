"use strict";
// Names reach the page only as text nodes, never as markup.
const PAGE_SIZE = 9;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("answers").textContent);
const experiment = () => data.experiments[byId("experiment").selectedIndex];
const number = (value) => value.toLocaleString("en-GB");
let start = 0;

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

// Lists the names after "All", and keeps the choice if it is still among them.
function offer(select, names) {
  const chosen = select.options[select.selectedIndex]?.textContent;
  const place = select.value ? names.indexOf(chosen) : -1;
  select.replaceChildren(new Option("All", ""), ...names.map((name, n) => new Option(name, n)));
  select.selectedIndex = place + 1;
}

function card(found, row) {
  const stimulus = found.stimulus[row], run = data.run[found.run[row]], credit = found.credit[row];
  const verdict = credit === 1000 ? "right" : credit ? "tied first" : `rank ${found.rank[row]}`;
  const title = make("div", "",
    make("b", "", found.actions[found.action[row]]),
    make("span", "", data.stimulus[stimulus]),
    make("span", "", [data.subject[found.subject[row]], run && `run ${run}`, verdict].filter(Boolean).join(" · ")));
  const head = make("div", "head", title), bars = make("ol", "");
  if (data.pictures[stimulus]) head.prepend(Object.assign(new Image(), { src: data.pictures[stimulus], alt: "" }));
  found.best[row].forEach((action, place) => {
    const share = found.probability[row][place] / 10;
    if (share < 0) return; // the fold had fewer than five candidates
    const bar = make("li", action === found.action[row] ? "true" : "",
      make("span", "", found.actions[action]), make("span", "", `${share.toFixed(1)}%`));
    bar.style.setProperty("--share", `${share}%`);
    bars.append(bar);
  });
  return make("div", "card", head, bars);
}

function show(from) {
  const found = experiment(), outcome = byId("outcome").value;
  const wanted = ["subject", "action"].map((id) => [found[id], byId(id).value]);
  const chosen = [...found.rank.keys()].filter((row) =>
    wanted.every(([column, value]) => value === "" || column[row] === Number(value)));
  const rows = chosen.filter((row) => !outcome || (found.credit[row] === 1000) === (outcome === "right"));
  const right = chosen.reduce((sum, row) => sum + found.credit[row], 0) / chosen.length / 10;
  const shown = rows.slice(from, from + PAGE_SIZE);
  start = from;
  byId("cards").replaceChildren(...shown.map((row) => card(found, row)));
  byId("status").textContent = shown.length
    ? `${number(start + 1)}–${number(start + shown.length)} of ${number(rows.length)}` +
      (outcome ? "" : `, ${right.toFixed(1)}% right`)
    : "No response matches.";
  byId("previous").disabled = start === 0;
  byId("next").disabled = start + PAGE_SIZE >= rows.length;
}

function change() {
  offer(byId("action"), experiment().actions);
  show(0);
}

byId("experiment").append(...data.experiments.map((found, n) => new Option(found.name, n)));
offer(byId("subject"), data.subject);
for (const id of ["experiment", "subject", "action", "outcome"]) byId(id).addEventListener("change", change);
byId("previous").addEventListener("click", () => show(start - PAGE_SIZE));
byId("next").addEventListener("click", () => show(start + PAGE_SIZE));
change();
