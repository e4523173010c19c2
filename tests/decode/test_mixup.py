import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actdecode.data import InputError
from actdecode.decode.models.mlp.mixup import Mixup

LABELS = st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("wxyz")), max_size=20)


@given(LABELS)
def test_a_blend_joins_its_row_to_another_subject_doing_the_same_action(labels):
    subjects, actions = np.array([("a", "x"), ("b", "x"), *labels]).T
    n = len(subjects)
    mixing = Mixup(weight=0.75).mixing(subjects, actions, np.random.default_rng(0)).toarray()
    np.testing.assert_array_equal(mixing[:n], np.eye(n))
    for row, rest in enumerate(mixing[n:] - 0.75 * np.eye(n)):
        (partner,) = np.flatnonzero(rest)
        allowed = np.flatnonzero((actions == actions[row]) & (subjects != subjects[row]))
        assert rest[partner] == 0.25
        assert partner in (allowed if len(allowed) else [row])


@pytest.mark.parametrize("alpha", [0.2, 4])
def test_shares_follow_the_beta_distribution(alpha):
    rows = np.arange(4000)
    blends = Mixup(alpha=alpha).mixing(rows % 5, rows % 3, np.random.default_rng(0))[4000:]
    np.testing.assert_allclose(blends.sum(axis=1), 1)
    assert blends.diagonal().var() == pytest.approx(1 / (8 * alpha + 4), rel=0.06)


def test_one_subject_cannot_be_mixed():
    with pytest.raises(InputError, match="no action has responses from two"):
        Mixup().check(np.array(["a", "a"]), np.array(["x", "x"]))
