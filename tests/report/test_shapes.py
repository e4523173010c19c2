"""A report is made for a study of any shape, whatever goes wrong in one of its parts."""

import re

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from actdecode.cli import main
from actdecode.report import figures, highlights, write_report
from actdecode.report.gallery import Drawing, Gallery, Picture

TRAITS = ["unbalanced", "disjoint", "several", "own", "category", "confounded", "not tested"]
EXPERIMENTS = [
    ("default", "new-action", "all"),
    ("default", "mine", "V1"),
    ("default", "mine", "V1-matched"),
    ("ridge", "mine", "all"),
    ("default", "within-subject", "all"),
]


@pytest.fixture(scope="module", autouse=True)
def _unsaved():
    """Figures are drawn but not saved, which is what takes the time."""

    def add(self, title, draw):
        draw()
        return Picture(1, title, Drawing("", 1, 1, 1), None)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Gallery, "add", add)
        yield


@settings(max_examples=8, phases=[Phase.generate])
@given(
    subjects=st.sampled_from([1, 2, 3, 20]),
    actions=st.sampled_from([2, 3, 6]),
    skill=st.sampled_from([99, -99, 0, 1]),
    shape=st.sets(st.sampled_from(TRAITS), max_size=4),
    names=st.lists(st.sampled_from(EXPERIMENTS), min_size=1, max_size=3, unique=True),
    named=st.sampled_from([True, True, False]),
    permuted=st.booleans(),
)
def test_every_study_gets_its_whole_report(made_up, tmp_path_factory, names, **study):
    names = dict.fromkeys([(*names[0][:2], names[0][2].removesuffix("-matched")), *names])
    page = write_report(made_up(names=names, **study), tmp_path_factory.mktemp("shape")).read_text("utf-8")
    text = re.sub(r"<(script|style).*?</\1>", "", page, flags=re.S)
    assert not re.findall(r".*(?:\b(?:nan|None|inf)\b|could not be made|\(\)).*", text)
    if study["shape"] & {"confounded", "not tested"}:
        assert "above chance" not in text


def test_a_part_that_fails_costs_nothing_else_and_is_tried_again(made_up, tmp_path, monkeypatch, capsys):
    def fail(*args, **options):
        raise ValueError("<no ink>")

    made_up().save(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(figures, "calibration", fail)
        patch.setattr(highlights, "actions", fail)
        assert not main(["report", str(tmp_path)])
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("could not be made") == capsys.readouterr().err.count("could not be made") == 2
    assert "&lt;no ink&gt;" in page and "figure-protocols" in page and "References" in page
    assert "could not be made" not in write_report(made_up(), tmp_path).read_text("utf-8")
