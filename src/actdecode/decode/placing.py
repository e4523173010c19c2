"""Finding a decoder's voxels in new responses."""

from dataclasses import replace

import numpy as np

from actdecode.data import Array, InputError, Responses, Space

LEAST_COVERAGE = 0.9


def placed(responses: Responses | Array, space: Space | None) -> Responses:
    """Take columns that have no place of their own to be the voxels of a space, if they are as many."""
    if not isinstance(responses, Responses):
        values = np.atleast_2d(responses)
        responses = Responses.of(values, space if space and len(space) == values.shape[-1] else None)
    if not len(responses):
        raise InputError("There are no responses.")
    own = responses.space
    if space and own.kind == "array" and own.shape == (len(space),) and not own.matches(space):
        return replace(responses, spaces=dict.fromkeys(responses.spaces, space[own.index]))
    return responses


def locate(responses: Responses, space: Space, usual: Array | float) -> Array:
    """Return the responses at the voxels of a space. The few that they lack take a `usual` value."""
    if not responses.space.matches(space):
        raise InputError(
            f"The decoder reads {space}, but these responses have {responses.space}"
            f"{', placed differently' if str(space) == str(responses.space) else ''}. Put them in the "
            "decoder's space, or calibrate it on this person's labelled responses."
        )
    columns = responses.space.locate(space)
    rows = responses.values[:, columns]
    absent = (columns < 0) | ~np.isfinite(rows)
    if (coverage := 1 - absent.mean(axis=1).max()) < LEAST_COVERAGE:
        raise InputError(
            f"The responses cover only {coverage:.0%} of the decoder's {len(space):,} voxels, and it needs "
            f"{LEAST_COVERAGE:.0%}. Check their mask, or fit the decoder on voxels that everyone has."
        )
    return np.where(absent, usual, rows)
