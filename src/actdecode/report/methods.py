"""The methods, written from the record of what ran."""

from collections.abc import Iterator

from actdecode.data.findings import CEILING, MATCHED, RANDOM
from actdecode.fmri.images import template
from actdecode.report import choosing, explanations
from actdecode.report.recipes import Table, describe_decoders
from actdecode.report.wording import count, in_words
from actdecode.study.results import Results

READERS = {
    "glmsingle": "GLMsingle's output",
    "spm": "SPM's output",
    "feat": "FSL FEAT's output",
    "brainvoyager": "BrainVoyager's output",
    "matlab": "MATLAB files",
    "table": "the files listed in a table",
}
BETAS = {
    "run": "one beta for each stimulus in each run",
    "half": "one beta for each stimulus in its odd runs and one in its even runs",
    "video": "one beta for each stimulus, over all runs",
    "trial": "one beta for each trial, each fitted beside one regressor for all others (Mumford et al. 2012)",
}
UNITS = {
    "zscore": "units of each voxel's standard deviation in the run",
    "percent": "percent of each voxel's mean",
    "none": "the data's own units",
}


def describe_methods(results: Results) -> list[tuple[str, str]]:
    """Return the methods as paragraphs, each with its heading."""
    return [
        ("Responses", " ".join(_responses(results))),
        *((f"Decoder “{name}”", recipe) for name, recipe in describe_decoders(results)),
        ("Evaluation", " ".join(_evaluation(results))),
        ("Statistics", " ".join(_statistics(results))),
    ]


def _responses(results: Results) -> Iterator[str]:
    data, settings = results.record.data, results.record.settings
    people = count(data["subjects"], "simulated subject" if settings["about"]["simulated"] else "subject")
    yield (
        f"We analysed {count(data['samples'], 'response')} of {people} to "
        f"{count(data['stimuli'], 'stimulus', 'stimuli')} that showed {count(data['actions'], 'action')}, "
        f"{f'over {results.space}' if results.space else 'each subject in their own voxels'}, with actdecode "
        f"{results.record.versions.get('actdecode', '')}."
    )
    if data["calibration_stimuli"]:
        unseen = any(found.protocol == "new-action" for found in results.predictions)
        yield (
            f"Of the stimuli, {data['calibration_stimuli']:,} were set aside for calibration and not scored"
            f"{', except under new-action' * unseen}."
        )
    if "bids" in settings["responses"]:
        yield from _glm(results, settings["responses"])
    for key in READERS.keys() & settings["responses"].keys():
        yield f"The response estimates were read from {READERS[key]}."


def _glm(results: Results, glm: Table) -> Iterator[str]:
    noise = f"AR({glm['ar_order']}) noise in each voxel" if glm["ar_order"] else "ordinary least squares"
    drifts = f" and drifts slower than {glm['high_pass']:g} Hz" if glm["high_pass"] else ""
    shift = f", with {glm['onset_offset']:g} s added to every onset" if glm["onset_offset"] else ""
    kind = results.space.kind if results.space else ""
    if glm["smoothing"] and kind != "gifti":
        what = "The runs" if kind == "nifti" else "Volumes, but no surfaces,"
        yield f"{what} were smoothed by {glm['smoothing']:g} mm (full width at half maximum)."
    yield (
        f"Each run was fitted with a general linear model, using the two-gamma response function of "
        f"{'SPM' if glm['hrf'] == 'spm' else 'Glover'} and {noise}{shift}. It held a linear trend{drifts}."
    )
    if "confounds" not in glm:
        yield "Head motion and non-steady-state volumes were regressed out wherever a run had such confounds."
    elif glm["confounds"]:
        yield f"The confounds were {in_words(glm['confounds'])}."
    yield (
        f"This gave {BETAS[glm['betas']]}, in {UNITS[glm['scaling']]}. Any contrasts between stimuli whose "
        f"variance the design inflated more than {glm['max_inflation']:g} times were damped, as far as that did "
        "not mix the videos of an action."
    )


def _evaluation(results: Results) -> Iterator[str]:
    ran = {found.decoder for found in results.predictions}
    for found in choosing.leading(results):
        folds = count(found.samples["fold"].nunique(), "fold")
        yield f"Under {found.protocol} ({folds}), {found.meaning.split}."
    yield "All selection and tuning took place within each fold's training data."
    rois = {found.roi for found in results.predictions}
    if regions := {name: what for name, what in results.record.regions.items() if name in rois}:
        talairach = results.space and template(results.space.name) == "Talairach"
        brodmann = talairach and any(what.startswith("Brodmann") for what in regions.values())
        atlas = ", with Brodmann areas from the Talairach Daemon (Lancaster et al. 2000)" if brodmann else ""
        yield f"The regions were {in_words([f'{name} ({what})' for name, what in regions.items()])}{atlas}."
    if any(roi.endswith(MATCHED) for roi in rois):
        yield "Size-matched controls used one random draw of as many voxels as the smallest region has."
    if CEILING in ran:
        yield "The ceiling is the accuracy of the network's readout on the videos' true features."
    if any(name.endswith(RANDOM) for name in ran):
        yield "Random-feature controls used a random code for each action, plus noise for each video."
    yield from explanations.describe(results)


def _statistics(results: Results) -> Iterator[str]:
    yield (
        "Accuracies are means over subjects, and tied answers share the credit. Their 95% intervals are Wilson "
        "intervals (Wilson 1927), with an effective sample size that allows for sampling both subjects and stimuli."
    )
    tests: dict[str, dict[str, None]] = {}
    for found in choosing.main_experiments(results):
        if found.significance.method:
            tests.setdefault(found.significance.method, {})[found.protocol] = None
    for method, protocols in tests.items():
        yield f"Under {in_words(list(protocols))}: {method}"
    if len(results.comparisons):
        yield (
            "Decoders were compared on the same test responses, by a t-test on the same kind of standard "
            "error, corrected over all pairs within a protocol and region (Holm 1979)."
        )
    if groups := choosing.by_region(results).values():
        refitted = {all(found.name in results.nulls for found in group) for group in groups}
        ways = {
            True: "by the maximum statistic over shared relabellings (Westfall & Young 1993)",
            False: "by Holm's method (Holm 1979)",
        }
        how = ", or without permutations ".join(way for key, way in ways.items() if key in refitted)
        yield f"A decoder's p-values were corrected across regions {how}."
