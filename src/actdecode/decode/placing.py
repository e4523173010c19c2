"""Finding a decoder's voxels in new responses."""

from dataclasses import replace

import numpy as np

from actdecode.data import Array, InputError, Responses, Space
from actdecode.data.loading import Niimg
from actdecode.data.masks import apply_mask, are_images

LEAST_COVERAGE = 0.9


def placed(responses: Responses | Array | Niimg, space: Space | None) -> Responses:
    """Return arrays, DataFrames and images as responses.

    Columns that have no place of their own are taken to be the voxels of `space`, if they are as many.
    """
    if are_images(responses):
        # With no space to find them in, a person's voxels are those that are not background.
        responses = Responses.of(*apply_mask(responses)) if space else Responses.of(responses)
    elif not isinstance(responses, Responses):
        values = np.atleast_2d(responses)
        responses = Responses.of(values, space if space and len(space) == values.shape[-1] else None)
    if not len(responses):
        raise InputError("There are no responses.")
    own = responses.space
    if space and own.kind == "array" and own.shape == (len(space),) and not own.matches(space):
        return replace(responses, spaces=dict.fromkeys(responses.spaces, space[own.index]))
    return responses


def values_at(responses: Responses, space: Space) -> Array:
    """Return the (samples, len(space)) responses at the voxels of a space, with NaN for those that they lack."""
    own = responses.space
    if own.orientation == "missing" and _guessed_alike(own, space):
        # Decoders of format 1 did not record that their training files had no orientation either.
        own = replace(own, orientation=space.orientation)
    if not own.matches(space):
        raise InputError(
            f"The decoder reads {space}, but these responses have {own}"
            f"{', placed differently' if str(space) == str(own) else ''}. Put them in the "
            "decoder's space, or calibrate it on this person's labelled responses."
        )
    columns = own.locate(space)
    rows = responses.values.take(columns, axis=1)
    rows[:, columns < 0] = np.nan
    return rows


def _guessed_alike(own: Space, space: Space) -> bool:
    return own.shape == space.shape and np.array_equal(own.affine, space.affine)  # type: ignore[arg-type]


def locate(responses: Responses, space: Space, usual: Array | float) -> Array:
    """As `values_at`, but the few voxels that are lacking take a `usual` value."""
    rows = values_at(responses, space)
    if not (missing := ~np.isfinite(rows)).any():
        return rows
    require_coverage(missing, "NaN")
    return np.where(missing, usual, rows)


def require_coverage(missing: Array, fillers: str) -> None:
    """Refuse responses of which any has too many (samples, voxels) values `missing`."""
    if missing.size and (coverage := 1 - missing.mean(axis=1).max()) < LEAST_COVERAGE:
        raise InputError(
            f"The responses cover only {coverage:.0%} of the decoder's {missing.shape[1]:,} voxels, and it needs "
            f"{LEAST_COVERAGE:.0%}. The rest are absent or hold {fillers}. Check their mask, or fit the decoder "
            "on voxels that everyone has."
        )
