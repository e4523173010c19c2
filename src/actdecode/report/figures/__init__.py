"""The report's figures. Each function returns a matplotlib figure, without pyplot.

`results` is a study's `Results`. Figures of scores also take `Predictions`, a list of them, or a dictionary of them by
the decoder's name. With `ax`, one panel is drawn in those axes. `measure` is the name of the one metric to draw, and
`width` is in inches.
Where `decoder` is not given, it is `default`, or else the study's first. Where `protocol` is not, it is the
first that ran.
"""

from actdecode.report.figures.accuracy import comparison, protocols, regions
from actdecode.report.figures.answers import actions, confusion, top_five
from actdecode.report.figures.brain import importance, patterns, reliability, searchlight
from actdecode.report.figures.checks import calibration, cutoff_curve, nulls, subjects
from actdecode.report.figures.explaining import curves, encoding

__all__ = [
    "actions",
    "calibration",
    "comparison",
    "confusion",
    "curves",
    "cutoff_curve",
    "encoding",
    "importance",
    "nulls",
    "patterns",
    "protocols",
    "regions",
    "reliability",
    "searchlight",
    "subjects",
    "top_five",
]
