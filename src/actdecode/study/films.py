"""The part of a film that each stimulus of a time series is."""

import pandas as pd

from actdecode.data import InputError


def film_cuts(samples: pd.DataFrame) -> pd.DataFrame:
    """Return the ``file``, ``start`` and ``end`` of each stimulus whose run names a ``film``, by stimulus.

    A sample's ``start`` and ``end`` count from the first volume of its file. So does ``film_onset``, the time of
    the film's first frame, which is 0 unless the table of runs gives it.
    """
    columns = ["stimulus", "source", "film", "start", "end", "film_onset"]
    shown = samples.reindex(columns=columns, fill_value="").astype(str)
    shown = shown[(shown["film"] != "") & (shown["start"] != "") & ("volumes" in samples)]
    shown = shown.drop_duplicates("stimulus").set_index("stimulus")
    onset = pd.to_numeric(shown["film_onset"].replace("", "0").str.replace(",", "."), errors="coerce")
    for _, row in shown[onset.isna()].iterrows():
        raise InputError(f"The 'film_onset' of {row['source']} is {row['film_onset']!r}. Give it in seconds.")
    start, end = ((shown[name].astype(float) - onset).round(3) for name in ("start", "end"))
    for name, row in shown[(start < 0) | (end <= start)].iterrows():
        cause = (
            "starts before its film does. Give the run's 'first_volume' in the table of runs"
            if start[name] < 0
            else "has no duration, so no part of its film can be cut for it. Give its event one"
        )
        raise InputError(f"{row['source']}: the stimulus {name!r} {cause}.")
    return pd.DataFrame({"file": shown["film"], "start": start, "end": end})
