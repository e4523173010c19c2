"""A view of some responses reads as a copy of them does."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from actdecode import Responses

RESPONSES = Responses.of(np.arange(60).reshape(10, 6), subject=np.arange(10) // 5, action=np.arange(10) % 2)


@given(st.lists(st.integers(0, 9), min_size=2), st.lists(st.integers(0, 5), min_size=1))
def test_a_view_is_indexed_as_its_copy(rows, columns):
    view, copy = RESPONSES.view(np.array(rows)), RESPONSES.values[rows]
    assert view.values.shape == copy.shape and view.values.sum() == copy.sum()
    assert np.array_equal(view.voxels(np.array(columns)).values, copy[:, columns])
    assert np.array_equal(view[1:].values, copy[1:])
    assert np.array_equal(view.values[np.array([1, 0]), ::2], copy[[1, 0], ::2])
