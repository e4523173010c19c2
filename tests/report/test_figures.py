import io
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from actdecode import Decoder, Simulation, evaluate
from actdecode.data import InputError, Space
from actdecode.data.metrics import TopK
from actdecode.report import figures
from actdecode.report.figures.answers import similarity_order
from actdecode.report.figures.style import fitted, styled
from actdecode.report.tables import action_table, calibration_table, confusion_table


def labels(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def test_a_comparison_has_a_dot_for_each_subject_in_the_order_asked(made_up):
    results = made_up(subjects=6, names=[(name, "new-subject", "all") for name in "abc"])
    top1, top5 = figures.comparison(results, ["c", "a"]).axes
    assert labels(top1) == ["new-subject", "c", "a"]
    for axes, measure in ((top1, "top1"), (top5, "top5")):
        dots = [line.get_xdata() for line in axes.lines if line.get_marker() == "o"]
        np.testing.assert_allclose(dots, [np.sort(results.get(name).scores()[measure]) for name in "ca"])


def test_each_region_is_followed_by_its_control_and_both_give_their_voxels(made_up):
    results = made_up(names=[("x", "new-video", roi) for roi in ("all", "V1", "all-matched", "V1-matched")])
    matched = "size-matched (20 voxels)"
    assert labels(figures.regions(results).axes[0]) == ["All (60 voxels)", matched, "V1 (20 voxels)", matched]


def test_the_examples_run_from_the_best_response_to_the_worst(made_up):
    results = made_up(skill=1)
    titles = [axes.get_title("left") for axes in figures.top_five(results).axes[::2]]
    ranks = [int(title.split("rank ")[1].split()[0]) for title in titles]
    assert ranks == sorted(ranks) and ranks[0] == 1 and ranks[-1] == results.get().outcomes["rank"].max() > 4


def test_the_tables_agree_with_the_scores_when_answers_tie(made_up):
    found = made_up(skill=1).get()
    found = replace(found, log_probabilities=np.round(found.log_probabilities))
    assert found.outcomes["top1"].between(0, 1, inclusive="neither").any()
    confusion, bins = confusion_table(found), calibration_table(found)
    right = confusion.query("action == predicted").set_index("action")["share"]
    expected = action_table(found).set_index("action")["top1"]
    np.testing.assert_allclose(right.reindex(expected.index, fill_value=0), expected)
    np.testing.assert_allclose(confusion.groupby("action")["share"].sum(), 1)
    assert np.average(bins["top1"], weights=bins["samples"]) == pytest.approx(found.scores()["top1"].mean())


@given(st.permutations([0, 0, 0, 1, 1, 1, 2, 2, 2]))
def test_actions_that_are_confused_end_up_together(families):
    families = np.array(families)
    order = similarity_order((families[:, None] == families) / 3)
    assert np.count_nonzero(np.diff(families[order])) == 2


def test_slices_lie_on_a_brain_only_in_a_template_space(made_up):
    def width(results):
        return np.ptp(figures.searchlight(results).axes[-1].get_xlim())

    results = made_up(extras=True)
    assert width(results) < 20
    assert width(replace(results, space=replace(results.space, name="MNI152NLin6Asym"))) > 130


def test_a_figure_neither_takes_nor_changes_the_users_settings(made_up):
    results = made_up(awkward=True, actions=6)
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        before = matplotlib.rcParams.copy()
        figure = figures.actions(results)
        figure.savefig(drawing := io.StringIO(), format="svg")
        assert dict.items(matplotlib.rcParams) == dict.items(before)
    assert r">$\frac{a$ for $5</text>" in drawing.getvalue() and "30px" not in drawing.getvalue()
    assert figure._repr_png_().startswith(b"\x89PNG")


@styled()
def test_a_long_name_keeps_both_ends_and_loses_what_xml_forbids():
    short = fitted("opening " + "a very heavy " * 9 + "door 2", 1.5)
    assert short.startswith("opening") and short.endswith("door 2") and len(short) < 40
    assert fitted("two\nlines\x0b", 1.5) == "two lines"


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda results: figures.confusion(results, "defualt"), "Did you mean 'default'"),
        (lambda results: figures.actions(results, protocol="new-video"), "No actions were ranked under"),
        (figures.regions, "compare no regions"),
        (figures.nulls, "Set evaluation.permutations"),
        (figures.cutoff_curve, "no cutoff curve"),
        (figures.reliability, "no reliability map"),
        (figures.subjects, "three or more subjects"),
    ],
)
def test_a_figure_of_what_did_not_run_says_so(made_up, draw, message):
    with pytest.raises(InputError, match=message):
        draw(made_up())


def test_a_bare_array_is_not_drawn_as_a_brain(made_up):
    with pytest.raises(InputError, match="not in a volume"):
        figures.patterns(replace(made_up(extras=True), space=Space.bare(60)))


@pytest.mark.parametrize("name", ["protocols", "comparison", "confusion", "actions", "calibration", "nulls"])
def test_predictions_are_drawn_in_the_users_axes(made_up, name):
    figure = Figure()
    other, ax = figure.subplots(1, 2)
    assert getattr(figures, name)(made_up(permuted=True).get(), ax=ax) is figure
    assert ax.has_data() and not other.has_data() and not figure.legends


def test_several_predictions_are_told_apart(made_up):
    weak, strong = (made_up(skill=skill, shape=["own"]).get() for skill in (1, 3))
    assert labels(figures.comparison([weak, strong]).axes[0])[1:] == ["default", "default 2"]
    (axes,) = figures.comparison({"weak": weak, "strong": strong}, measure="near").axes
    assert labels(axes)[1:] == ["weak", "strong"] and axes.get_title("left") == "Near miss"
    means = [line.get_xdata()[0] for line in axes.lines if line.get_marker() == "D"]
    assert means == pytest.approx([found.scores()["near"].mean() for found in (weak, strong)])
    with pytest.raises(InputError, match="takes Results"):
        figures.comparison("results")


def test_a_figure_says_when_a_score_is_no_result(made_up):
    results = made_up(names=[("default", name, "all") for name in "ab"], shape=[("a", "confounded")])
    assert labels(figures.protocols(results).axes[0]) == ["a: confounded", "b"]
    assert figures.confusion(results, protocol="a").get_suptitle() == "No result: confounded"
    assert figures.confusion(results).get_suptitle() == ""


def test_what_evaluate_returns_is_drawn_with_the_users_metric():
    responses, _ = Simulation(subjects=3, actions=4, shape=(3, 3, 3)).simulate()
    found = evaluate(Decoder(model="ridge"), responses, metrics=[TopK(3)], permutations=0)
    axes = figures.protocols(found).axes[1]
    assert axes.get_title("left") == "Top-3" and axes.lines[0].get_xdata()[0] == pytest.approx(0.75)
