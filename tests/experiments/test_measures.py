import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from wych.experiments.measures import blocked_tukey, class_measures, kappa, novelty_measures


@given(st.integers(2, 5), st.integers(0, 99))
def test_class_measures_equal_scikit_learn(n_classes, seed):
    rng = np.random.default_rng(seed)
    truth, said = rng.integers(n_classes, size=(2, 61))
    counted = [np.bincount(truth).argmin()] if n_classes == 2 else range(n_classes)

    def mean(measure):
        return np.mean([measure(truth == label, said == label) for label in counted])

    assert class_measures(truth, said) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, said),
            "sensitivity": mean(metrics.recall_score),
            "specificity": mean(lambda actual, called: metrics.recall_score(~actual, ~called)),
            "F1": mean(metrics.f1_score),
            "MCC": mean(metrics.matthews_corrcoef),
            "one-against-rest accuracy": mean(metrics.accuracy_score),
        }
    )
    assert kappa(truth, said) == pytest.approx(metrics.cohen_kappa_score(truth, said))


def test_novelty_measures_by_hand():
    rows = np.arange(1000)
    measures = novelty_measures(rows < 100, (rows >= 20) & (rows < 109), rows >= 969)
    assert measures == pytest.approx({"Mnew": 20, "Fnew": 1, "ERR": 6})
    assert np.isnan(novelty_measures(rows < 0, rows < 0, rows < 0)["Mnew"])


def test_tukey_on_the_published_accuracies_needs_the_blocks():
    published = np.array(
        [
            [0.63, 0.96, 0.83, 0.90, 0.94, 0.97],
            [0.63, 0.93, 0.82, 0.89, 0.93, 0.97],
            [0.62, 0.94, 0.81, 0.88, 0.92, 0.96],
        ]
    )
    np.testing.assert_allclose(blocked_tukey(published)[0, 1:], [0.038, 0.002], atol=0.0006)
    assert stats.tukey_hsd(*published).pvalue.min() > 0.9
