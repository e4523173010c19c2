"""From an experiment's folds to its predictions, and the two calls that do it all."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from actdecode.data import Features, InputError, Predictions, Responses
from actdecode.data.findings import Significance, Tags
from actdecode.data.metrics import Metric
from actdecode.evaluation.answers import Outcome
from actdecode.evaluation.design import Design
from actdecode.evaluation.labels import choose_label, for_label
from actdecode.evaluation.loop import Experiment
from actdecode.evaluation.partitions import Folds
from actdecode.evaluation.permutation import USUAL, PermutationTest, null_scores
from actdecode.evaluation.protocols import Protocol
from actdecode.evaluation.significance import VERSION, significance
from actdecode.evaluation.timeline import codes
from actdecode.store.digest import digest
from actdecode.store.runner import Runner


def evaluate(
    decoder: Any,
    responses: Responses,
    features: Features | None = None,
    protocol: str | Protocol = "new-subject",
    *,
    label: str = "action",
    metrics: Sequence[Metric] = (),
    permutations: int | None = None,
    folds: Folds | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> Predictions:
    """Fit a decoder on each fold's training samples, and return what it says of the test samples.

    Parameters
    ----------
    decoder
        A `Decoder`, or any scikit-learn classifier or pipeline, which then gets the default scaling.
    responses
        All the samples, of all subjects.
    features
        Those of the stimuli, for actions or videos that the training lacks.
    protocol
        What is new at test time: a `HoldOut`, or ``new-subject``, ``new-video``, ``new-action``, ``calibrated``,
        ``calibrated-new-video`` or ``within-subject``.
    label
        The column to decode. Samples in which it is empty are left out.
    metrics
        Further measures to score.
    permutations
        Refit on this many relabellings for the p-value. By default it comes from shuffling the test labels.
    folds
        How finely the protocol splits the data.
    seed
        Sets all that is random.
    runner
        Where the folds run, and their cache. By default, on this machine's CPUs, with no cache.

    Returns
    -------
    Predictions
        With ``scores()`` for each subject, and the p-value and verdict in ``significance``.
    """
    require_permutations(permutations or 0, 0)
    design = design_for(responses, protocol, label, folds)
    experiment = Experiment.of(decoder, design.responses, features, design, seed, runner)
    return predict(experiment, "Decoding", permutations, metrics).tagged(label=label)


def permutation_test(
    decoder: Any,
    responses: Responses,
    features: Features | None = None,
    protocol: str | Protocol = "new-subject",
    permutations: int = USUAL,
    *,
    label: str = "action",
    folds: Folds | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> PermutationTest:
    """Compare a decoder's accuracy with its accuracy when refitted on relabelled data. Arguments as `evaluate`.

    A design whose runs or times give the labels away is refused, since no permutation test of it is valid.
    """
    require_permutations(permutations, 1)
    design = design_for(responses, protocol, label, folds)
    experiment = Experiment.of(decoder, design.responses, features, design, seed, runner)
    design.require_unconfounded()
    top1, chance = gather(experiment, experiment.outcomes()).scores()[["top1", "chance"]].mean()
    if np.isnan(top1):
        raise InputError(
            "The permutation test is of naming actions, and these features have no readout for them."
        )
    return PermutationTest(top1, null_scores(experiment, range(permutations), chance))


def require_permutations(count: int, fewest: int) -> None:
    """Refuse a number of permutations that is too small to mean anything."""
    if count < fewest:
        raise InputError(f"The number of permutations must be {fewest} or more, not {count}.")


def design_for(responses: Responses, protocol: str | Protocol, label: str, folds: Folds | None) -> Design:
    """Return the design in which some column of the responses is decoded."""
    if not isinstance(responses, Responses):
        raise InputError(
            f"The responses are a {type(responses).__name__}. Label them first, as "
            "Responses.of(values, subject=..., action=...)."
        )
    if not isinstance(protocol, str | Protocol):
        raise InputError(
            "A protocol is a name or a HoldOut. For a splitter, write HoldOut(cv=..., groups=...)."
        )
    responses = choose_label(responses, label)
    return Design.of(responses, for_label(protocol, responses, label), folds, str(protocol))


def predict(
    experiment: Experiment, title: str, permutations: int | None = None, metrics: Sequence[Metric] = ()
) -> Predictions:
    """Run an experiment, and test it against chance."""
    design, outcomes = experiment.design, experiment.outcomes(title)
    evidence = design.spread([outcome.evidence for outcome in outcomes])

    def test() -> Significance:
        return significance(experiment, evidence, permutations, f"{title}: permutations")

    if experiment.key is None:
        return replace(gather(experiment, outcomes, metrics), significance=test())
    key = digest(experiment.key, VERSION, design.folds, design.nulls, design.confound, permutations)
    return replace(
        gather(experiment, outcomes, metrics), significance=experiment.runner.cache.through(key, test)
    )


def gather(
    experiment: Experiment, outcomes: Sequence[Outcome], metrics: Sequence[Metric] = ()
) -> Predictions:
    """Join the folds' outcomes, as yet untested."""
    design, time = experiment.design, experiment.design.timeline
    samples = design.responses.samples.iloc[design.tested][["subject", "stimulus", "action"]]
    samples = samples.reset_index(drop=True).assign(
        run=time.run[design.tested],
        fold=[fold.name for fold in design.folds for _ in fold.test],
        block=codes(time.blocks[design.tested]),
    )
    scored = pd.concat([outcome.samples for outcome in outcomes], ignore_index=True)
    sizes = scored.columns.intersection(["voxels", "components", "shared_dimensions", "time_bins"])
    used = scored[sizes].groupby(samples["fold"].to_numpy()).mean().mean()
    details = {name: round(float(value), 1) for name, value in used.items() if value or name == "voxels"}
    scaling = (
        "subject"
        if scored["batch"].any()
        else "none"
        if experiment.job.decoder.scaling == "none"
        else "strict"
    )
    samples = samples.join(scored.drop(columns=["batch", *sizes]))

    logs = design.spread([outcome.log_probabilities for outcome in outcomes])
    for metric in metrics:
        samples[metric.name], samples[f"chance_{metric.name}"] = metric.score(samples, logs, design.actions)
        samples[f"weight_{metric.name}"] = metric.weights(samples)
    tags = Tags(design.name, training=round(np.mean([len(fold.train) for fold in design.folds])))
    titles = {metric.name: metric.title for metric in metrics}
    return Predictions(
        samples,
        design.actions,
        logs,
        scaling,
        details,
        tags,
        design.meaning,
        Significance(),
        design.dependence,
        titles,
    )
