"""Filling the template. It holds the page's order and captions; this gives it figures, tables and words."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from actdecode.report import answer, choosing, explanations, figures, highlights, tables, wording
from actdecode.report.browser import browser_data
from actdecode.report.figures import accuracy, answers, checks
from actdecode.report.gallery import Downloads, Gallery
from actdecode.report.methods import describe_methods
from actdecode.report.references import cited_in
from actdecode.store.progress import console
from actdecode.store.tables import write_table
from actdecode.study.describing import OUTLYING
from actdecode.study.results import Results


def attempt(what: str, caller: Callable[[], str]) -> str:
    """Return a part of the page or, if it fails, a sentence in its place. No part is worth losing the rest for."""
    try:
        return caller()
    except OSError:
        raise
    except Exception as error:
        sentence = f"{what} could not be made, and the scores are unaffected. The cause: {error!r}"
        console.print(sentence)
        return Markup('<p class="failed">{}</p>').format(sentence)


def write_page(results: Results, path: Path) -> None:
    """Write the page, and beside it the figures and the report's own tables."""
    downloads = Downloads(results.tables())

    def write_tables() -> str:
        for name, table in tables.file_tables(results).items():
            write_table(path.with_name(f"{name}.tsv"), table)
            downloads.tables[name] = table
        return ""

    gap = attempt("The tables of actions, confusions and calibration", write_tables)
    environment = Environment(
        loader=PackageLoader("actdecode.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    leaders = choosing.leading(results)
    page = environment.get_template("page.html.j2").render(
        results=results,
        record=results.record,
        about=results.record.settings["about"],
        leaders=leaders,
        noun=wording.noun_of(leaders[0]),
        opening=answer,
        cautions=answer.cautions(results),
        outlying=OUTLYING,
        named=choosing.naming(results) if any(map(choosing.names_actions, leaders)) else [],
        permuted=checks.permuted(results),
        explanations=explanations,
        most={
            "regions": accuracy.MOST_REGIONS,
            "labels": answers.MOST_LABELS,
            "actions": answers.MOST_ACTIONS,
            "nulls": checks.MOST_NULLS,
        },
        browser_data=browser_data,
        describe_methods=describe_methods,
        cited_in=cited_in,
        gap=gap,
        gallery=Gallery(path.with_name("figures")),
        choosing=choosing,
        downloads=downloads,
        attempt=attempt,
        # In the template, a figure's call only notes its arguments. The gallery draws it, within an attempt.
        figures={name: partial(partial, getattr(figures, name)) for name in figures.__all__},
        highlights=highlights,
        tables=tables,
        wording=wording,
    )
    path.write_text(page, encoding="utf-8")
