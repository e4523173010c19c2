import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actdecode import Responses, Simulation
from actdecode.data.codec import OUTLINE, decode, encode
from actdecode.store.archive import read_archive, write_archive
from actdecode.store.cache import Cache
from actdecode.store.digest import digest

TEXT = st.sampled_from(["", "file", "a/b", ".", "#0", "é x", "0", ".outline", "array"])
LEAVES = st.none() | st.booleans() | st.integers(-9, 9) | TEXT | st.integers(0, 3).map(np.arange)
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(TEXT | st.tuples(TEXT, TEXT), inner, max_size=3)
    ),
)


@given(VALUES)
def test_any_value_comes_back_from_the_cache_and_from_a_file(tmp_path_factory, value):
    folder = tmp_path_factory.mktemp("codec")
    Cache(folder).put("key", value)
    write_archive(folder / "x.h5", "test", 2, encode(value))
    for found in Cache(folder).get("key"), read_archive(folder / "x.h5", "test", 2, pytest.fail):
        assert repr(found) == repr(value)


def test_responses_keep_and_hash_every_column():
    plain = Simulation(subjects=2, actions=2).simulate()[0]
    responses = plain.assign(values=[1, None] * 4, onset=["2.5", ""] * 4)
    found = decode(encode(responses))
    pd.testing.assert_frame_equal(found.samples, responses.samples)
    assert found.label("values")[:2].tolist() == ["1", ""]
    np.testing.assert_array_equal(found.samples["onset"][:2], [2.5, np.nan])
    assert found.spaces["sim-01"] is found.spaces["sim-02"]
    assert digest(found) == digest(responses) != digest(responses.assign(values="2"))
    assert Responses.concat([plain, responses]).label("values")[0] == ""


def test_only_storable_classes_are_built():
    outline = {"class": "Popen", "path": "", "fields": []}
    with pytest.raises(KeyError, match="Popen"):
        decode({OUTLINE: np.array(json.dumps(outline))})
