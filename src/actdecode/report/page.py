"""Filling the template. It holds the page's order and captions; this gives it figures, tables and words."""

import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from actdecode.report import choosing, figures, tables, wording
from actdecode.report.browser import browser_data, data_address
from actdecode.report.figures import accuracy, answers, brain, checks
from actdecode.report.figures.style import styled
from actdecode.report.methods import describe_methods
from actdecode.report.references import cited_in
from actdecode.store.tables import write_table
from actdecode.study.results import Results

PIXELS_PER_INCH = 124
"""On the page, where a figure is read from further away than in print."""


@dataclass(frozen=True)
class Picture:
    """A saved figure: its number, its files' name, its SVG as an address, and its size in pixels."""

    number: int
    name: str
    address: str
    width: int
    height: int


@dataclass
class Gallery:
    """Saves and numbers figures as the template reaches them."""

    folder: Path
    names: list[str] = field(default_factory=list)

    def add(self, title: str, figure: Figure) -> Picture:
        """Save a figure as SVG and PNG. Its title may be a user's text, so the name keeps only plain letters."""
        name = "-".join(re.findall("[a-z0-9]+", title.lower()))[:60].rstrip("-")
        while name in self.names:
            name += f"-{len(self.names) + 1}"
        self.names.append(name)
        self.folder.mkdir(exist_ok=True)
        with styled():  # lay out once, rather than once for each format
            figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
            figure.set_layout_engine(None)
        figure.savefig(svg := self.folder / f"{name}.svg", metadata={"Date": None})
        figure.savefig(self.folder / f"{name}.png", pil_kwargs={"compress_level": 3})
        width, height = (round(inches * PIXELS_PER_INCH) for inches in figure.get_size_inches())
        return Picture(len(self.names), name, data_address(svg.read_bytes(), "image/svg+xml"), width, height)


def write_page(results: Results, path: Path) -> None:
    """Write the page, and beside it the figures and the report's own tables."""
    for name, table in tables.file_tables(results).items():
        write_table(path.with_name(f"{name}.tsv"), table)
    environment = Environment(
        loader=PackageLoader("actdecode.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    leaders, methods = choosing.leading(results), describe_methods(results)
    page = environment.get_template("page.html.j2").render(
        results=results,
        record=results.record,
        about=results.record.settings["about"],
        answers=[wording.answer(results, found) for found in leaders],
        named=list(filter(choosing.names_actions, leaders)),
        permuted=checks.permuted(results),
        in_volume=partial(brain.in_volume, results),
        outlined=results.space is not None and brain.has_outline(results.space),
        most={
            "regions": accuracy.MOST_REGIONS,
            "labels": answers.MOST_LABELS,
            "actions": answers.MOST_ACTIONS,
            "nulls": checks.MOST_NULLS,
        },
        browser=browser_data(results),
        methods=methods,
        references=cited_in(" ".join(text for _, text in methods)),
        gallery=Gallery(path.with_name("figures")),
        choosing=choosing,
        figures=figures,
        tables=tables,
        wording=wording,
    )
    path.write_text(page, encoding="utf-8")
