"""Naming the moments of a film alike for everyone who saw them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from actdecode.data.responses import SCAN


def name_stimuli(runs: Sequence[pd.DataFrame], windows: bool) -> list[pd.DataFrame]:
    """Return the samples of some runs, each with a stimulus.

    A window, or an event with no ``stimulus``, is named after what its run showed and its time, as in
    ``movie run 1, 0009-0018 s``. Such names sort by time. What a run showed is its label ``shown``, or else
    its task and run. A window whose events have no ``action`` column is its own action.
    """
    samples = pd.concat(runs, ignore_index=True)
    text = samples.reindex(columns=[*SCAN, "shown", "film", "stimulus", "action"])
    text = text.astype(object).fillna("").astype(str)
    start, end = _clock(samples["onset"]), _clock(samples["onset"] + samples["duration"])
    moments = (_shown(text) + ", " + start + "-" + end + " s").str.removeprefix(", ")
    # People who recall or imagine freely have other things in mind at the same time.
    private = text["action"].mask(text["action"] == "").groupby(moments).transform("nunique") > 1
    moments = moments.mask(private, moments + " of " + text["subject"])
    stimulus = moments if windows else text["stimulus"].mask(text["stimulus"] == "", moments)
    action = text["action"] if "action" in samples else stimulus
    edges = np.cumsum([0, *map(len, runs)])
    return [
        run.assign(stimulus=stimulus[first:stop].to_numpy(), action=action[first:stop].to_numpy())
        for run, first, stop in zip(runs, edges, edges[1:], strict=False)
    ]


def _shown(text: pd.DataFrame) -> pd.Series:
    """Name what each sample's run showed. The session is in the name only where the rest would be ambiguous."""
    run = text["run"].mask(text["run"].str.isdecimal(), "run " + text["run"])
    shown = (text["task"] + " " + run).str.strip()
    if (text.groupby(["subject", shown])["session"].nunique() > 1).any():
        shown = ("session " + text["session"] + " " + shown).str.strip()
    films = text["film"].str.replace(r".*[/\\]", "", regex=True)
    if (films.groupby(shown).nunique() > 1).any():  # people saw the films in different orders
        shown = shown.mask(films != "", films)
    return text["shown"].mask(text["shown"] == "", shown)


def _clock(seconds: pd.Series) -> pd.Series:
    """Write seconds to a tenth, with four digits before the point."""
    return seconds.map("{:06.1f}".format).astype(str).str.removesuffix(".0")
