"""What an evaluation gets back from a decoder."""

from dataclasses import dataclass

from actdecode.data import Array


@dataclass(frozen=True, eq=False)
class Answers:
    """What a decoder makes of one person's test responses.

    Attributes
    ----------
    log_probabilities : (samples, actions)
        NaN if the decoder has no way to name the actions.
    strict : (samples, actions)
        The same under inductive scaling, where no test response bears on another.
    match : (samples, candidates) or None
        Scores for which video was seen, if the decoder can tell.
    transductive
        Whether the test responses set their own scaling.
    details
        The numbers of ``voxels`` and of principal ``components`` that were used. After alignment on a film,
        also its ``shared_dimensions`` and ``time_bins``.
    """

    log_probabilities: Array
    strict: Array
    match: Array | None
    transductive: bool
    details: dict[str, float]
