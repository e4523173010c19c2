"""Write settings.md and api.md from the code's own docstrings: ``python docs/generate.py``."""

import inspect
import json
import re
from pathlib import Path

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

import actdecode
from actdecode import KNN, MLP, Backbone, Folds, Mixup, Reliable, Ridge, Study
from actdecode.decode.models import Model
from actdecode.fmri import Region
from actdecode.fmri.betas.brainvoyager import BrainVoyager
from actdecode.fmri.betas.feat import Feat
from actdecode.fmri.betas.glmsingle import GlmSingle
from actdecode.fmri.betas.matlab import Matlab, Matrix
from actdecode.fmri.betas.spm import Spm
from actdecode.fmri.betas.stored import Stored
from actdecode.fmri.betas.table import Table
from actdecode.fmri.bids import Bids
from actdecode.fmri.timeseries import TimeSeries
from actdecode.report import figures, write_report
from actdecode.store.compute import Compute
from actdecode.study.settings import About, Entry, Evaluation, Stimuli
from actdecode.video import Finetune

NOTICE = "<!-- Written by docs/generate.py. Change the docstrings, not this file. -->"

INTERNAL = re.compile(
    r"\w+\.(_.*|set_\w+_request|model_.*|(to|from)_arrays)|(KNN|MLP|Mixup|Ridge|Templates|Runner|Study)\..*"
    r"|Decoder\.(?!fit).*|Fitted\.(of|prepare|log_probabilities)"
)
"""Methods that serve other layers rather than users."""

TABLES = {
    "`[about]`": About,
    "`[responses]` with `table`": Table,
    "`[responses]` with `glmsingle`": GlmSingle,
    "`[responses]` with `spm`": Spm,
    "`[responses]` with `feat`": Feat,
    "`[responses]` with `brainvoyager`": BrainVoyager,
    "`[responses]` with `matlab`": Matlab,
    "Each of `responses.matrices`": Matrix,
    "`[responses]` of all those kinds": Stored,
    "`[responses]` with `bids`": Bids,
    "`[responses]` with `timeseries`": TimeSeries,
    "`[stimuli]`": Stimuli,
    "`[features]`": Backbone,
    "`[evaluation]`": Evaluation,
    "`[evaluation.folds]`": Folds,
    "`[decoders.NAME]`": Entry,
    '`model = { kind = "ridge" }`': Ridge,
    '`model = { kind = "knn" }`': KNN,
    '`model = { kind = "mlp" }`': MLP,
    "`select`": Reliable,
    "`mixup`": Mixup,
    "`[regions.NAME]`": Region,
    "`[compute]`": Compute,
    "`actdecode finetune --set`": Finetune,
}


def flat(text: str | None) -> str:
    return " ".join((text or "").replace("``", "`").replace("|", "\\|").split())


def settings_table(model: type[BaseModel]) -> list[str]:
    rows = ["| Setting | Default | Meaning |", "|---|---|---|"]
    for name, field in model.model_fields.items():
        if name == "kind" and model is not Reliable:
            continue
        if model is not Stored and issubclass(model, Stored) and name in Stored.model_fields:
            continue
        if not field.description:
            raise ValueError(f"{model.__name__}.{name} has no docstring")
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        default = (
            getattr(default, "kind", None)
            if isinstance(default, BaseModel | Model)
            else to_jsonable_python(default)
        )
        shown = (
            "required"
            if field.is_required()
            else ""
            if default in (None, [], {}, "")
            else f"`{json.dumps(default)}`"
        )
        rows.append(f"| `{name}` | {shown} | {flat(field.description)} |")
    return rows


def model_table(model: type) -> list[str]:
    rows = ["| Setting | Default | Meaning |", "|---|---|---|"]
    for name, field in TypeAdapter(model).json_schema()["properties"].items():
        shown = "" if field["default"] is None else f"`{json.dumps(field['default'])}`"
        rows.append(f"| `{name}` | {shown} | {flat(field['description'])} |")
    return rows


def settings_page() -> str:
    lines = [
        NOTICE,
        "",
        "# Settings",
        "",
        "Every key of `study.toml`. [Your own data](your-data.md) shows how they fit together.",
        "",
    ]
    for title, model in TABLES.items():
        lines += [
            f"## {title}",
            "",
            flat(inspect.getdoc(model).split("\n\n")[0]),
            "",
            *(settings_table if issubclass(model, BaseModel) else model_table)(model),
            "",
        ]
    return "\n".join(
        [*lines, "## `[comparisons]`", "", flat(Study.model_fields["comparisons"].description), ""]
    )


def entry(name: str, item: object, level: str) -> list[str]:
    call = ""
    if inspect.isfunction(item) or inspect.ismethod(item):
        parameters = [
            p.replace(annotation=p.empty)
            for p in inspect.signature(item).parameters.values()
            if p.name != "self"
        ]
        call = str(inspect.Signature(parameters))
    summary, *rest = re.split(r"\n\n(?=\w+\n---|>>>)", inspect.cleandoc(item.__doc__), maxsplit=1)
    lines = [f"{level} `{name}{call}`", "", summary.replace("``", "`"), ""]
    return lines + (["```text", rest[0], "```", ""] if rest else [])


def api_page() -> str:
    lines = [
        NOTICE,
        "",
        "# Python API",
        "",
        "Import these from `actdecode`. A class that is also a table has its keywords in [Settings](settings.md).",
        "",
    ]
    for name in actdecode.__all__:
        item = getattr(actdecode, name)
        lines += entry(name, item, "##")
        for member in vars(item) if inspect.isclass(item) else ():
            found = getattr(item, member, None)
            usable = inspect.isroutine(found) or isinstance(found, property)
            if usable and found.__doc__ and not INTERNAL.fullmatch(f"{name}.{member}"):
                lines += entry(f"{name}.{member}", found, "###")
    lines += entry("report.write_report", write_report, "##")
    for name in figures.__all__:
        lines += entry(f"report.figures.{name}", getattr(figures, name), "###")
    return "\n".join(lines)


PAGES = {"settings.md": settings_page, "api.md": api_page}

if __name__ == "__main__":
    for file, page in PAGES.items():
        Path(__file__).with_name(file).write_text(page(), encoding="utf-8")
