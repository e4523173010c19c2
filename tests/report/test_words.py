"""What the report says must follow from what ran."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actdecode.evaluation import compare, interval
from actdecode.evaluation.protocols import PRESETS
from actdecode.fmri.bids.settings import BidsSettings
from actdecode.fmri.timeseries import TimeSeries
from actdecode.report import choosing, highlights
from actdecode.report.answer import answer, candidates, cautions, limits
from actdecode.report.methods import describe_methods
from actdecode.report.references import REFERENCES, cited_in
from actdecode.report.tables import action_table, difference_rows, metric_rows, score_rows
from actdecode.study.settings import About, Entry
from actdecode.study.tables import p_value


def said(results):
    found = answer(results, choosing.leading(results)[0])
    return found, " ".join([found.ruling, *found.sentences])


def methods(results):
    return " ".join(text for _, text in describe_methods(results))


def test_noise_is_not_called_above_chance(made_up):
    assert "This is above chance (p = 0.010)" in said(made_up(permuted=True))[1]
    assert "This is not above chance" in said(made_up(skill=0))[1]


def test_the_strict_figure_stands_beside_a_subject_scaled_one_only(made_up):
    results = made_up()
    found, text = said(results)
    assert found.accuracy == f"{results.scores['top1'].mean():.1%}" and found.chance == "12.5%"
    assert found.strict == f"{results.scores['top1_strict'].mean():.1%}" != found.accuracy
    assert "their own mean and spread" in text
    found, text = said(replace(results, predictions=[replace(results.get(), scaling="strict")]))
    assert not found.strict and "scal" not in text


def test_without_a_readout_the_answer_is_identification(made_up):
    results = made_up(names=[("default", "new-action", "all")], named=False)
    found, text = said(results)
    assert found.accuracy == f"{results.scores['identify'].mean():.1%}"
    assert "picked out the right one of 8 unseen stimuli" in text


def test_the_lead_is_default_or_the_first_and_never_the_best_or_a_control(made_up):
    names = [("ceiling", "new-subject", "all"), ("z", "new-subject", "V1"), ("a", "new-subject", "all")]
    names += [("z", "new-video", "V1"), ("default", "new-video", "V1"), ("default", "new-video", "all")]
    results = made_up(names=names, comparisons={"unrun": ["a"], "pair": ["a", "z"]})
    assert [found.name for found in choosing.leading(results)] == [names[1], names[-1]]
    assert choosing.comparisons_of(results) == {"pair": ["a", "z"]}


def test_a_difference_has_the_sign_of_the_order_shown(made_up):
    results = made_up(39, names=[(name, "new-subject", "all") for name in "ab"])
    gap = compare(*results.predictions)
    for sign, (early, late) in ((-1, results.predictions), (1, results.predictions[::-1])):
        row, expected = difference_rows(results, [early, late]).iloc[0], sign * np.array([gap.low, gap.high])
        shown = f"{row['Difference']} to {row['95% interval']}".replace("\N{MINUS SIGN}", "-").split(" to ")
        assert gap.mean and (row["Decoder"], row["Against"]) == (late.decoder, early.decoder)
        assert [float(n) / 100 for n in shown] == pytest.approx(
            [sign * gap.mean, *sorted(expected)], abs=1e-3
        )


@given(st.floats(1e-3, 1))
def test_a_bound_is_never_rounded_down(p):
    assert p - 1e-8 <= float(p_value(p)) < p + 0.001


def test_the_methods_name_only_what_ran(made_up):
    plain = methods(made_up())
    assert "template" in plain and "test labels were shuffled" in plain
    assert not re.search("linear model|mixup|[Ff]eatures|Phipson|Holm|searchlight|calibrat|simulated", plain)
    refitted = methods(made_up(permuted=True))
    assert "was refitted" in refitted and "test labels were shuffled" not in refitted


def test_the_methods_give_the_glm_as_it_was_set(made_up, tmp_path):
    glm = BidsSettings(
        bids=tmp_path, betas="trial", smoothing=0, ar_order=1, onset_offset=-5, confounds="csf"
    )
    text = methods(made_up(responses=glm))
    assert all(part in text for part in ("AR(1)", "-5 s", "0.008 Hz", "were csf", "Mumford"))
    assert "smoothed" not in text


def test_the_papers_recipe_is_described_with_its_departure_and_every_citation(made_up):
    mlp = Entry(model={"kind": "mlp", "multitask": True, "epochs": 7}, target="features", select=True)
    decoders = {"mlp": mlp, "full": Entry(**mlp.model_dump() | {"mixup": True})}
    study = {"names": [(name, "calibrated", "all") for name in decoders], "decoders": decoders}
    results = made_up(backbone="x3d-m (Kinetics-400)", **study)
    text = methods(results)
    assert all(part in text for part in ("7 epochs", "exceeded 0.3", "head is a departure", "shared space"))
    assert dict(describe_methods(results))["Decoder “full”"].startswith("As “mlp”")
    assert text.count("perceptron") == text.count("Beta(0.2, 0.2)") == 1
    assert len(cited_in(text)) == len(set(re.findall(r"([\w.]+ (?:19|20)\d\d)\b", text))) < len(REFERENCES)
    results = made_up(backbone="x3d-m (a.safetensors, fine-tuned on 8 classes, non-local)", **study)
    results.record.naming = dict.fromkeys(decoders, "readout")
    tuned = methods(results)
    assert "training-free" not in tuned and "Wang et al. 2018" in tuned


@pytest.mark.parametrize(("verdict", "ruling"), [("confounded", "no evidence"), ("not tested", "no claim")])
def test_a_score_that_is_no_result_is_never_given_a_p_value(made_up, verdict, ruling):
    results = made_up(names=[(name, "mine", "all") for name in "ab"], shape=[verdict])
    found, text = said(results)
    assert ruling in found.ruling and ruling in cautions(results)[0] and not found.p
    assert results.summary["reason"][0] in text
    assert found.others == [f"b ({results.summary['top1'][1]:.1%}, {verdict})"]
    assert "above chance" not in text + methods(results) + repr(results)
    assert ("Görgen" in methods(results)) == (verdict == "confounded")
    assert ("p, corrected" in difference_rows(results, results.predictions)) == (verdict == "not tested")


def test_a_regions_claim_rests_on_its_corrected_p(made_up):
    results = made_up(names=[("default", "mine", f"V{n}") for n in range(1, 10)])
    results.predictions[:] = [
        replace(found, significance=replace(found.significance, p=p))
        for found, p in zip(results.predictions, [0.02] * 8 + [0.0001], strict=True)
    ]
    assert (results.summary["p_uncorrected"] <= 0.05).all()
    assert said(results)[0].ruling == "This is not above chance (p = 0.160, corrected across regions)."
    assert list(score_rows(results, results.predictions)["Verdict"]) == ["not above chance"] * 8 + [
        "above chance"
    ]
    assert "1 of 9 is above chance: V9." in highlights.regions(results, results.predictions)
    assert repr(results).count("not above chance") == 8


def test_unbalanced_actions_get_a_balanced_accuracy_and_keep_their_number(made_up):
    assert not said(made_up())[0].balanced and "balanced" not in repr(made_up())
    results = made_up(6, shape=["unbalanced"], skill=1.5)
    found, text = said(results)
    assert found.balanced == f"{action_table(results.get())['top1'].mean():.1%}" != found.accuracy
    assert "one of 6 actions" in text and found.balanced in text and found.balanced in repr(results)


def test_top_5_is_not_given_for_five_actions(made_up):
    results = made_up(5)
    assert "five" not in said(results)[1] and "top-5" not in repr(results)


def test_a_users_metric_has_its_interval_and_chance(made_up):
    results = made_up(shape=["own"])
    own = interval(results.get(), "near")
    shown = f"{own.mean:.1%}", f"{100 * own.low:.1f}\N{EN DASH}{own.high:.1%}", "62.5%"
    assert "Near miss: {} (95% interval {}, chance {}).".format(*shown) in said(results)[1]
    assert tuple(metric_rows(results, results.predictions).iloc[0, -3:]) == shown


def test_fewer_candidates_than_actions_are_explained(made_up):
    results = made_up(39)
    assert candidates(results) == []
    results.record.data.update(actions=60, calibration_stimuli=42, stimuli=81)
    text = " ".join(candidates(results))
    assert (
        "has 60 actions" in text and "only 39" in text and "calibration" in text and text in methods(results)
    )


def test_the_best_worst_and_most_confused_actions_are_named(made_up):
    found = made_up(3, 4).get()
    answers = np.array([[0, 2, 1], [0, 2, 2], [0, 2, 2], [0, 1, 2]]).ravel()
    found = replace(found, log_probabilities=np.log(0.1 + 0.7 * np.eye(3)[answers]))
    first, second, third = (f"“{name}”" for name in found.actions)
    assert (
        highlights.actions(found)
        == f"The best decoded was {first} (100.0%), and the worst was {second} (25.0%)."
    )
    assert f"mistook {second} for {third} (3 of its 4 responses) and {third} for" in highlights.confusions(
        found
    )


def test_a_thousand_confusions_are_counted_in_full(made_up):
    found = made_up(2, skill=-99).get()
    rows = np.repeat(np.arange(len(found.samples)), 300)
    samples = found.samples.iloc[rows].reset_index(drop=True)
    many = replace(found, samples=samples, log_probabilities=found.log_probabilities[rows])
    assert "(1,200 of its 1,200 responses)" in highlights.confusions(many)


def test_naming_one_of_several_true_actions_is_no_confusion(made_up):
    results = made_up(4, skill=99, shape=["several"])
    assert highlights.confusions(results.get()) == "No answer was wrong."
    assert list(action_table(results.get())["top1"]) == [0.5, 1, 1, 1]
    assert "any of them counts" in said(results)[1]


def test_the_methods_carry_the_limits_the_label_and_the_repeats(made_up):
    results = made_up(subjects=1, about=About(limits=["Voxels were chosen on everyone"]), shape=["category"])
    text = methods(results)
    assert len(limits(results)) == 3 and "Voxels were chosen on everyone. Under" in text
    assert "the column “category”" in text and "Every tested stimulus was also" in text
    assert "No tested stimulus" in methods(made_up(names=[("default", "new-video", "all")]))


def test_each_test_is_described_once_with_the_decoders_that_had_it(made_up):
    names = [(decoder, protocol, "all") for decoder in "ab" for protocol in ("one", "two")]
    results = made_up(names=names)
    results.predictions[-1] = made_up(names=names, permuted=True).predictions[-1]
    assert "Under one and two (for “a”), the test labels were shuffled." in methods(results)
    assert "Under two (for “b”), the decoder was refitted." in methods(results)


def test_time_series_are_not_described_as_a_glm(made_up, tmp_path):
    (table := tmp_path / "runs.csv").touch()
    text = methods(made_up(responses=TimeSeries(timeseries=table, tr=1.5, window=9, lag=3)))
    assert (
        all(part in text for part in ("1.5 s between", "window of 9 s", "lag of 3 s")) and "trend" not in text
    )
    text = methods(made_up(responses=BidsSettings(bids=tmp_path, betas="mean")))
    assert "volumes in one event" in text and "0.008 Hz" in text and "general linear" not in text


def test_a_protocols_name_changes_nothing_but_its_name(made_up):
    results = made_up(names=[("default", name, "all") for name in PRESETS], backbone="x3d-m")
    renamed = replace(
        results, predictions=[p.tagged(protocol=f"<{p.protocol}>") for p in results.predictions]
    )
    assert re.sub("[<>]", "", methods(renamed)) == methods(results)
