"""The input checks that stand in for scikit-learn's behave as those do."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition, linear_model

from dyads import estimators
from support.matrices import rng

X = rng(0).normal(size=(60, 4))
FRAME = pd.DataFrame(X, columns=list("abcd"))
KINDS = [
    (estimators.PCA, decomposition.PCA, "transform"),
    (estimators.LinearRegression, linear_model.LinearRegression, "predict"),
]


@pytest.mark.parametrize(("ours", "peer", "use"), KINDS)
@pytest.mark.parametrize("first", ["f4", "f8"])
@pytest.mark.parametrize("other", ["?", "i1", "i8", "f4"])
def test_a_mixed_frame_gets_the_same_type(ours, peer, use, first, other):
    frame = FRAME.astype(first).assign(d=(X[:, 3] > 0).astype(other))
    found, wanted = (getattr(kind().fit(frame, X[:, 3]), use)(frame) for kind in (ours, peer))
    assert found.dtype == wanted.dtype
    np.testing.assert_allclose(abs(found), abs(wanted), atol=1e-3)


@pytest.mark.parametrize(("ours", "_", "use"), KINDS)
def test_names_and_counts_of_features_are_held_to(ours, _, use):
    model = ours().fit(FRAME, X[:, 0])
    with pytest.raises(ValueError, match="same order"):
        getattr(model, use)(FRAME[list("bacd")])
    with pytest.warns(UserWarning, match="valid feature names"):
        getattr(model, use)(X)
    assert not hasattr(model.fit(X, X[:, 0]), "feature_names_in_")
    with pytest.raises(ValueError, match="3 features"):
        getattr(model, use)(X[:, :3])


def test_a_subclass_has_its_own_options_checked():
    class Wider(estimators.PCA):
        _parameter_constraints: ClassVar = estimators.PCA._parameter_constraints | {"more": [bool]}

        def __init__(self, more=True):
            super().__init__()
            self.more = more

    assert Wider(False).fit(X).n_components_ == 4
    with pytest.raises(ValueError, match="'more' parameter"):
        Wider("yes").fit(X)
