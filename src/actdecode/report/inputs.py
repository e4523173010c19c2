"""The methods' first paragraph: what the responses were, and how they were made."""

from collections.abc import Iterator

from actdecode.report.recipes import Table
from actdecode.report.tables import has_several_actions
from actdecode.report.wording import count, in_words, noun_of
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


def describe_responses(results: Results) -> Iterator[str]:
    """Yield the sentences on the samples, their labels and their source."""
    yield from _samples(results)
    source = results.record.settings["responses"]
    if "timeseries" in source:
        yield f"The data were preprocessed time series, with {source['tr']:g} s between volumes."
        yield from _filtering(source)
        yield _averaging(source)
    elif "bids" in source:
        yield from _bids(results, source)
    for key in READERS.keys() & source.keys():
        yield f"The response estimates were read from {READERS[key]}."


def _samples(results: Results) -> Iterator[str]:
    data, first = results.record.data, results.predictions[0]
    simulated = results.record.settings["about"]["simulated"]
    people = count(data["subjects"], "simulated subject" if simulated else "subject")
    yield (
        f"We analysed {count(data['samples'], 'response')} of {people} to "
        f"{count(data['stimuli'], 'stimulus', 'stimuli')} with {count(data['actions'], noun_of(first))}, "
        f"{f'over {results.space}' if results.space else 'each subject in their own voxels'}, with actdecode "
        f"{results.record.versions.get('actdecode', '')}."
    )
    column = results.record.settings["responses"].get("action_column", "trial_type")
    if noun_of(first) != "action":
        yield f"The decoded label was the column “{first.tags.label}”. Below, “action” stands for one of its values."
    elif column != "trial_type":
        yield f"The actions were taken from the column “{column}”."
    if any(map(has_several_actions, results.predictions)):
        yield "Some responses had several actions, and naming any of them counted as right."
    if set_aside := data["calibration_stimuli"]:
        usual = data["stimuli"] - set_aside
        scoring = dict.fromkeys(
            p.protocol for p in results.predictions if p.samples["stimulus"].nunique() > usual
        )
        exception = f", except under {in_words(scoring)}" if scoring else ""
        yield f"Of the stimuli, {set_aside:,} were marked for calibration and not scored{exception}."


def _bids(results: Results, source: Table) -> Iterator[str]:
    kind = results.space.kind if results.space else ""
    if source["smoothing"] and kind != "gifti":
        what = "The runs" if kind == "nifti" else "Volumes, but no surfaces,"
        yield f"{what} were smoothed by {source['smoothing']:g} mm (full width at half maximum)."
    if source["onset_offset"]:
        yield f"We added {source['onset_offset']:g} s to every onset."
    if averaged := source["betas"] == "mean" or "window" in source:
        yield from _filtering(source)
    else:
        noise = (
            f"AR({source['ar_order']}) noise in each voxel"
            if source["ar_order"]
            else "ordinary least squares"
        )
        yield (
            "Each run was fitted with a general linear model, using the two-gamma response function of "
            f"{'SPM' if source['hrf'] == 'spm' else 'Glover'} and {noise}. It included {_drifts(source)}."
        )
    if "confounds" not in source:
        yield "Head motion and non-steady-state volumes were regressed out wherever a run had such confounds."
    elif source["confounds"]:
        yield f"The confounds that were regressed out were {in_words(source['confounds'])}."
    if averaged:
        yield _averaging(source)
    else:
        yield (
            f"This gave {BETAS[source['betas']]}, in {UNITS[source['scaling']]}. Any contrasts between stimuli "
            f"whose variance the design inflated more than {source['max_inflation']:g} times were damped, as far "
            "as that did not mix the stimuli of an action."
        )


def _drifts(source: Table) -> str:
    slow = f" and drifts slower than {source['high_pass']:g} Hz" if source["high_pass"] else ""
    return f"a linear trend{slow}"


def _filtering(source: Table) -> Iterator[str]:
    if source["high_pass"]:
        yield f"Each run was cleared of {_drifts(source)}."


def _averaging(source: Table) -> str:
    stretch = f"window of {source['window']:g} s" if "window" in source else "event"
    lag = f"with a lag of {source['lag']:g} s" if source["lag"] else "with no lag"
    evened = ", and divided by the SD that noise would give it" if source["scaling"] == "zscore" else ""
    return (
        f"No haemodynamic model was fitted: each response is the mean of the volumes in one {stretch}, {lag}, in "
        f"{UNITS[source['scaling']]}{evened}."
    )
