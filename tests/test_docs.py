"""The manual is true to the code: its examples run, its settings exist, and its links lead somewhere."""

import dataclasses
import importlib
import inspect
import pkgutil
import re
import runpy
import shlex
import tomllib
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

import actdecode
from actdecode import InputError, Results, Simulation, Study, load_study
from actdecode.cli import app, main
from actdecode.decode.models import Model
from actdecode.report import figures
from actdecode.store.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
SITE = runpy.run_path(ROOT / "docs/_site/references.py")
RELEASED = tomllib.loads((ROOT / "tests/stored/1/manual.toml").read_text(encoding="utf-8"))


def read(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    return [(language, text) for language, text in found if language in languages]


def commands(text):
    lines = (shlex.split(line, comments=True) for line in text.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words and Path(words[0]).name == "actdecode"]


@pytest.mark.parametrize(
    ("name", "languages"),
    [("tutorial.md", ("sh", "python")), ("decoder.md", ("python",)), ("protocols.md", ("python",))],
)
def test_the_examples_that_need_no_data_of_the_reader_s_run(name, languages, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, text in blocks(ROOT / "docs" / name, *languages):
        if language == "python":
            exec(text, names)
        for arguments in commands(text) if language == "sh" else ():
            main(arguments)
    assert list(tmp_path.glob("*.safetensors")) or "responses" in names


@each_page
def test_the_other_examples_use_real_options_settings_and_imports(page, tmp_path):
    for _, text in blocks(page, "sh"):
        for arguments in commands(text):
            app.parse_args(arguments, exit_on_error=False)
    for _, text in blocks(page, "python"):
        compile(text, page, "exec")
        exec("\n".join(re.findall(r"^from actdecode.*", text, re.M)))
    for _, text in blocks(page, "toml"):
        load_fragment(text, tmp_path)


def load_fragment(text, folder):
    """Load some tables of a study, with responses if they have none, and empty files for those that they name."""
    if "responses" not in tomllib.loads(text):
        text += '\n[responses]\ntable = "responses.csv"'
    (folder / "study.toml").write_text(text, encoding="utf-8")
    try:
        return load_study(folder / "study.toml")
    except InputError as error:
        absent = re.findall(
            rf"there is no file (?:or folder )?({re.escape(str(folder))}.*)\.$", str(error), re.M
        )
        if not absent:
            raise
    for path in map(Path, absent):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch() if path.suffix else path.mkdir(exist_ok=True)
    return load_fragment(text, folder)


@pytest.mark.parametrize(
    "text",
    [
        '[evaluation]\nprotocols = ["new-person"]',
        '[regions.a]\nbrodmann = 17\nmask = "a.nii"',
        "[decoders.a]\nmixup = true",
        "[protocols.a]\ncalibrate = true",
    ],
)
def test_a_wrong_setting_in_the_manual_would_fail(text, tmp_path):
    with pytest.raises(InputError):
        load_fragment(text, tmp_path)


def test_a_model_a_protocol_and_a_metric_from_outside_reach_the_report(tmp_path, monkeypatch):
    """The recipes of the architecture page, as they stand."""
    monkeypatch.chdir(tmp_path)
    responses = Simulation(subjects=3, action_signal=2, individuality=0, shape=(8, 8, 8)).simulate()[0]
    np.save("betas.npy", responses.values)
    table = responses.samples[["subject", "stimulus", "action"]].assign(file="betas.npy")
    table.to_csv("responses.csv", index_label="index")
    Path("recipes.py").write_text(
        "\n".join(text for _, text in blocks(ROOT / "docs/architecture.md", "python"))
    )
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("recipes")

    row = Results.load("results").summary.query("decoder == 'cosine'").iloc[0]
    assert (row["protocol"], row["verdict"], row["samples"]) == ("from-the-first", "above chance", 32)
    assert row["top1"] < row["reciprocal_rank"] < row["reciprocal_rank_high"]
    assert row["chance_reciprocal_rank"] == pytest.approx(np.mean(1 / np.arange(1, 9)))
    page = Path("results/report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("NearestCosine", "from-the-first", "Reciprocal rank"))


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_index_lists_every_page():
    listed = re.findall(r"^\| \[.+?\]\((.+?)\)", read("index.md"), re.M)
    assert {page.name for page in PAGES} - {Path(file).name for file in listed} == {"index.md"}


def test_the_api_page_lists_every_public_name():
    public = [f"actdecode.{name}" for name in actdecode.__all__]
    public += [f"actdecode.report.figures.{name}" for name in figures.__all__]
    listed = SITE["api_names"](read("api.md"))
    assert set(public) <= set(listed)
    assert all(pkgutil.resolve_name(name).__doc__ for name in listed)


def tables_within(annotation):
    """Yield every class of settings that can be reached from a type."""
    is_class = inspect.isclass(annotation)
    if is_class and issubclass(annotation, Settings | Model):
        yield annotation
    fields = getattr(annotation, "model_fields", {}) if is_class else {}
    for inner in [*get_args(annotation), *(field.annotation for field in fields.values())]:
        yield from tables_within(inner)


def keys(table):
    if issubclass(table, Model):
        return {field.name for field in dataclasses.fields(table)}
    return {name for name, field in table.model_fields.items() if not field.exclude}


def test_the_settings_page_describes_every_key_of_every_table():
    page = read("settings.md")
    listed = SITE["settings_classes"](page)
    for table in set(tables_within(Study)) - {Study}:
        if getattr(table, "kind", "") != "sklearn":  # its keys are the classifier's
            shown = "".join(SITE["settings_table"](base, listed) for base in table.__mro__ if base in listed)
            assert keys(table) <= set(re.findall(r"^\| `(\w+)`", shown, re.M)), table
    assert all(f"## `[{name}" in page for name in Study.model_fields)
    assert re.search(r"\| `seed` \| Sets all that is random. Default: `0`", SITE["settings_page"](page))


def test_the_released_manual_s_names_take_the_same_arguments():
    for name, parameters in RELEASED["names"].items():
        found = pkgutil.resolve_name(name)
        if parameters:
            now = [p for p in inspect.signature(found).parameters.values() if p.name != "self"]
            positional = [word for word in parameters.split() if not word.endswith("=")]
            assert [p.name for p in now if p.kind != p.KEYWORD_ONLY][: len(positional)] == positional, name
            old = set(parameters.replace("=", "").split())
            assert old <= {p.name for p in now}, name
            assert {p.name for p in now if p.default is p.empty and p.kind != p.VAR_KEYWORD} <= old, name


def test_the_released_manual_s_settings_and_commands_are_still_taken(tmp_path):
    tables = {
        table.__name__: table
        for table in [*tables_within(Study), *SITE["settings_classes"](read("settings.md"))]
    }
    for name, released in RELEASED["settings"].items():
        assert set(released.split()) <= keys(tables[name]), name
    for text in RELEASED["studies"]:
        load_fragment(text, tmp_path)
    for command, released in RELEASED["options"].items():
        options = {
            name for argument in app[command].assemble_argument_collection() for name in argument.names
        }
        assert set(released.split()) <= options, command
    for arguments in commands("\n".join(RELEASED["commands"])):
        app.parse_args(arguments, exit_on_error=False)
