"""One p-value and one verdict for an experiment."""

import numpy as np
import pandas as pd

from actdecode.data import Array
from actdecode.data.findings import ALPHA, Significance
from actdecode.data.metrics import TOP1, by_label, membership
from actdecode.evaluation.design import Design
from actdecode.evaluation.loop import Experiment
from actdecode.evaluation.permutation import PermutationTest, is_quick, null_scores, refit_until_decided
from actdecode.evaluation.shuffling import SHUFFLES, shuffle_test, standardised
from actdecode.evaluation.timeline import codes

VERSION = 3
"""Raise this whenever a change alters a p-value or a verdict, so that cached ones are not reused."""


def significance(
    experiment: Experiment, evidence: Array, permutations: int | None, title: str = "Permuting"
) -> Significance:
    """Test an experiment's answers against chance.

    Parameters
    ----------
    evidence : (tested, actions)
        The decision values of the design's tested samples.
    permutations
        The number of refits on permuted labels. By default, none unless the shuffles leave a small design undecided.
    """
    design = experiment.design
    if design.confound or (design.obstacle and not permutations):
        return Significance(confound=design.confound, obstacle=design.obstacle)
    if not np.isfinite(evidence).any():
        return Significance(obstacle="The decoder could neither name these actions nor match their videos.")

    samples = design.responses.samples.iloc[design.tested]
    shown = membership(pd.unique(samples["action"]), design.actions)
    hits = by_label(TOP1.credit(evidence) * np.isfinite(evidence), shown)
    fold = np.repeat(np.arange(len(design.folds)), [len(fold.test) for fold in design.folds])
    by_action = standardised(evidence, codes(fold, samples["subject"].to_numpy()))
    scores = by_action @ (shown.T / shown.sum(axis=1))  # a label with several actions gets their mean
    shuffled = shuffle_test(design.shufflers, hits, scores)

    undecided = design.shufflers[0].few and max(shuffled.liberal, shuffled.others) <= ALPHA < shuffled.main
    if not (permutations or (permutations is None and undecided and is_quick(experiment))):
        return Significance(shuffled.p, shuffled.p, method=_shuffling(design) + _design_check(design))

    values, chances = TOP1.score(samples, evidence, design.actions)
    by_subject = pd.DataFrame({"top1": values, "chance": chances}).groupby(samples["subject"].to_numpy())
    value, chance = by_subject.mean().mean()
    if permutations:
        test = PermutationTest(value, null_scores(experiment, range(permutations), chance, title))
        p, obstacle = test.p, design.obstacle
        if 1 / (1 + permutations) > ALPHA:
            obstacle = f"With {permutations} permutations, no p-value can reach {ALPHA}. Ask for 19 or more."
    else:
        test = refit_until_decided(experiment, value, chance, title)
        p, obstacle = max(test.p, shuffled.others, design.shufflers[0].smallest_p), ""
    method = _refitting(design, test, bool(permutations)) + _design_check(design)
    return Significance(p, shuffled.p, test.null, method, obstacle=obstacle)


def _design_check(design: Design) -> str:
    time = design.timeline
    known = ["runs"] * (len(set(time.run)) > 1) + ["onsets"] * bool(time.timed.any())
    if not known:
        return " The responses had no runs or onsets by which to rule out a confound with time."
    return (
        f" A check of the design alone, from the responses' {' and '.join(known)}, found no confound "
        "(Görgen et al. 2018)."
    )


def _shuffling(design: Design) -> str:
    text = (
        f"The test labels were shuffled up to {SHUFFLES:,} times against the decoder's fixed answers: "
        f"{design.nulls[0].relabelling}. The p-value is that of the summed decision values of the true actions, "
        "or half that of the top-1 hits if this is larger."
    )
    if design.shufflers[0].dependent:
        text += (
            " Because each fold's test samples trained other folds, the variance of the shuffled sums was doubled, "
            "which is the most that this can add for a linear decoder."
        )
    return text + _further(design)


def _refitting(design: Design, test: PermutationTest, asked: bool) -> str:
    text = (
        f"The decoder was refitted and retuned on {len(test.null):,} relabellings, in which "
        f"{design.nulls[0].relabelling}. The p-value is (1 + b) / (1 + B), where b of the B scored at least as far "
        "above chance as the true labels (Phipson & Smyth 2010)."
    )
    if asked:
        return text
    return (
        f"{text} The refits ran because shuffling the test labels left this small design undecided, and would stop "
        f"once the verdict was settled (Besag & Clifford 1991).{_further(design)}"
    )


def _further(design: Design) -> str:
    pairs = zip(design.nulls[1:], design.shufflers[1:], strict=True)
    if not (others := [null.relabelling for null, shuffler in pairs if shuffler.smallest_p <= ALPHA]):
        return ""
    return f" The result also had to hold where {', and where '.join(others)}; the largest p-value is given."
