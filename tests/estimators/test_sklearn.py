"""Every public estimator keeps scikit-learn's contract."""

import numpy as np
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import wych
from tests.estimators.public import ESTIMATORS

ORDER_MATTERS = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "random draws depend on the rows, so a weight is not the same as a repeated row",
)


@parametrize_with_checks([kind() for kind in ESTIMATORS], expected_failed_checks=lambda _: ORDER_MATTERS)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_cross_validation_on_a_table_sorted_by_class():
    X, y = load_iris(return_X_y=True)
    assert cross_val_score(wych.Classifier(), X, y).mean() > 0.92


def test_grid_search_over_a_pipeline():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(StandardScaler(), wych.Regressor())
    search = GridSearchCV(pipeline, {"regressor__random_state": np.arange(2)}, cv=3, error_score="raise")
    assert search.fit(X, y).best_score_ > 0.4
