"""The manual is true to the code: its examples run, its settings exist, and its links lead somewhere."""

import importlib
import re
import runpy
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pytest

from actdecode import InputError, Results, Simulation, load_study
from actdecode.cli import app, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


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


def test_the_generated_pages_are_current():
    for name, page in runpy.run_path(ROOT / "docs/generate.py")["PAGES"].items():
        assert (ROOT / "docs" / name).read_text(encoding="utf-8") == page(), "Run python docs/generate.py"
