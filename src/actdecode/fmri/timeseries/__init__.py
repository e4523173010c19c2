"""Continuous scans, as of a film or of recall: each event or window becomes the mean of its volumes."""

from actdecode.fmri.timeseries.source import TimeSeries

__all__ = ["TimeSeries"]
