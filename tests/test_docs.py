"""The manual is true to the code: its examples run, its settings exist, and its links lead somewhere."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest
from pydantic import ValidationError

from actdecode import Study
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
    ("name", "languages"), [("tutorial.md", ("sh", "python")), ("decoder.md", ("python",))]
)
def test_the_examples_that_need_no_data_of_the_reader_s_run(name, languages, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, text in blocks(ROOT / "docs" / name, *languages):
        if language == "python":
            exec(text, names)
        for arguments in commands(text) if language == "sh" else ():
            main(arguments)
    assert list(tmp_path.glob("*.safetensors"))


@each_page
def test_the_other_examples_use_real_options_settings_and_imports(page):
    for _, text in blocks(page, "sh"):
        for arguments in commands(text):
            app.parse_args(arguments, exit_on_error=False)
    for _, text in blocks(page, "python"):
        compile(text, page, "exec")
        exec("\n".join(re.findall(r"^from actdecode.*", text, re.M)))
    for _, text in blocks(page, "toml"):
        settings = tomllib.loads(text)
        for decoder in settings.get("decoders", {}).values():
            if isinstance(decoder.get("features"), str):
                decoder["features"] = {"backbone": decoder["features"]}
        try:
            Study.model_validate(settings)
        except ValidationError as error:  # a fragment may lack tables, and names files that are not here
            assert {problem["type"] for problem in error.errors()} <= {"missing", "value_error"}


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
