"""What the report says must follow from what ran."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actdecode.evaluation import compare
from actdecode.fmri.bids.settings import BidsSettings
from actdecode.report import choosing
from actdecode.report.methods import describe_methods
from actdecode.report.references import REFERENCES, cited_in
from actdecode.report.tables import difference_rows
from actdecode.report.wording import answer, p_value
from actdecode.study.settings import Entry


def said(results):
    found = answer(results, choosing.leading(results)[0])
    return found, " ".join(found.sentences)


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
    assert "unlabelled test responses" in text
    found, text = said(replace(results, predictions=[replace(results.get(), scaling="strict")]))
    assert not found.strict and "scal" not in text


def test_without_a_readout_the_answer_is_identification(made_up):
    results = made_up(names=[("default", "new-action", "all")], named=False)
    found, text = said(results)
    assert found.accuracy == f"{results.scores['identify'].mean():.1%}"
    assert "picked out the right video among 8 unseen videos" in text


def test_the_lead_is_default_or_the_first_and_never_the_best_or_a_control(made_up):
    names = [("ceiling", "new-subject", "all"), ("z", "new-subject", "V1"), ("a", "new-subject", "all")]
    names += [("z", "new-video", "V1"), ("default", "new-video", "V1"), ("default", "new-video", "all")]
    results = made_up(names=names, comparisons={"unrun": ["a"], "pair": ["a", "z"]})
    assert [found.name for found in choosing.leading(results)] == [names[1], names[-1]]
    assert choosing.comparisons_of(results) == {"pair": ["a", "z"]}


def test_a_difference_has_the_sign_of_the_order_shown(made_up):
    results = made_up(39, names=[(name, "new-subject", "all") for name in "ab"])
    for early, late in (results.predictions, results.predictions[::-1]):
        row, gap = difference_rows(results, [early, late]).iloc[0], compare(late, early)
        shown = f"{row['Difference']} to {row['95% interval']}".replace("\N{MINUS SIGN}", "-").split(" to ")
        assert gap.mean and (row["Decoder"], row["Against"]) == (late.decoder, early.decoder)
        assert [float(n) / 100 for n in shown] == pytest.approx([gap.mean, gap.low, gap.high], abs=1e-3)


@given(st.floats(1e-3, 1))
def test_a_bound_is_never_rounded_down(p):
    assert p - 1e-8 <= float(p_value(p)) < p + 0.001


def test_the_methods_name_only_what_ran(made_up):
    plain = methods(made_up())
    assert "template" in plain and "labels were shuffled" in plain
    assert not re.search("linear model|mixup|[Ff]eatures|Phipson|Holm|searchlight|calibrat|simulated", plain)
    refitted = methods(made_up(permuted=True))
    assert "was refitted" in refitted and "shuffled" not in refitted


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
