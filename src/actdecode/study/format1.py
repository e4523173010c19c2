"""Reading the predictions in results of format 1, which had no verdict and no words of their own."""

import json
from dataclasses import replace

import numpy as np

from actdecode.data import Array, Arrays, Predictions
from actdecode.data.arrays import unnest
from actdecode.data.findings import CEILING, MATCHED, RANDOM, Control, Significance, Tags
from actdecode.evaluation.meanings import in_words
from actdecode.evaluation.novelty import Novelty
from actdecode.evaluation.permutation import PermutationTest
from actdecode.store import format1

LEFT_OUT = {
    "new-video": "subject and each set of videos",
    "new-action": "subject and each group of actions",
    "within-subject": "run or set of a subject",
}


def predictions(arrays: Arrays, null: Array | None) -> Predictions:
    """Return one experiment's predictions, with the p-value that it had. `null` is its accuracies after refits."""
    header, samples = json.loads(str(arrays["header"])), format1.table(unnest("samples", arrays))
    protocol, decoder, roi = header["protocol"], header["decoder"], header["roi"]
    controls: dict[Control, bool] = {
        "ceiling": decoder == CEILING,
        "random-features": decoder.endswith(RANDOM),
        "size-matched": roi.endswith(MATCHED),
    }
    control = next((name for name, applies in controls.items() if applies), "")
    tags = Tags(protocol, decoder.removesuffix(RANDOM), roi.removesuffix(MATCHED), control)  # type: ignore[arg-type]

    across, unseen = protocol != "within-subject", protocol in ("new-video", "new-action")
    showings = samples.groupby(["stimulus"] if across else ["subject", "stimulus"])["fold"]
    repeated = float((showings.transform("nunique") > 1).mean())
    new = Novelty(
        across, across, protocol == "new-action", 0 if unseen else repeated, 0, protocol == "calibrated"
    )
    meaning = in_words(
        new, f"each {LEFT_OUT.get(protocol, 'subject')} was left out of training in turn, and tested"
    )
    samples = samples.assign(block=np.arange(len(samples)))
    fields = tuple(header["actions"]), arrays["log_probabilities"], header["scaling"], header["details"]
    found = Predictions(
        samples, *fields, tags, meaning, dependence="across subjects" if across else "within subjects"
    )

    by_fold = samples.groupby(["fold", "subject"])["shuffle_p"].first().dropna()
    bound = float(min(2 * np.quantile(by_fold, 0.5, method="inverted_cdf"), 1)) if len(by_fold) else np.nan
    if null is None:
        method = "The p-value is twice the median of each fold's own shuffle test (Rüger 1978), and is conservative."
        return replace(found, significance=Significance(bound, bound, method=method))
    p = PermutationTest(found.scores()["top1"].mean(), null).p
    method = f"The decoder was refitted and retuned on {len(null):,} relabellings (Phipson & Smyth 2010)."
    return replace(found, significance=Significance(p, bound, null, method))
