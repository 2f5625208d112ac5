import subprocess
import sys

import numpy as np
import pytest

import wych

pytest.importorskip("river")

from river import checks, compose, datasets, evaluate, metrics, preprocessing, tree

from wych.river import Classifier, DriftDetector, Regressor


@pytest.mark.parametrize("kind", [Classifier, Regressor, DriftDetector])
def test_rivers_own_checks(kind):
    checks.check_estimator(kind())


@pytest.mark.parametrize("delay", [0, 200])
@pytest.mark.parametrize("scaled", [False, True])
def test_progressive_validation_reaches_the_commands_accuracy(delay, scaled):
    stream = wych.streams.hyperplane(4000)
    model = preprocessing.StandardScaler() | Classifier() if scaled else Classifier()
    pairs = list(zip(stream.X.to_pylist(), stream.y.tolist(), strict=True))
    score = evaluate.progressive_val_score(
        pairs, model, metrics.Accuracy(), delay=delay + 1 if delay else None
    )
    expected = wych.evaluate(wych.Classifier(), stream.X, stream.y, delay).accuracy
    assert score.get() == pytest.approx(expected, abs=0.015 if delay or scaled else 1e-12)


def test_a_regressor_in_a_pipeline_beats_the_mean():
    model = compose.Discard("ordinal_date") | Regressor()
    assert evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE()).get() < 0.5


def test_the_detector_reports_one_change_once():
    detector, alarms = DriftDetector(), []
    for row, error in enumerate(np.random.default_rng(0).random(4000) < np.repeat([0.1, 0.4], [3000, 1000])):
        detector.update(error)
        alarms += [row] * detector.drift_detected
    assert len(alarms) == 1 and alarms[0] in range(3000, 3150)


def test_the_detector_works_inside_rivers_models():
    from river.drift import DriftRetrainingClassifier

    stream = wych.streams.hyperplane(4000, drifts=[2000])
    pairs = list(zip(stream.X.to_pylist(), stream.y.tolist(), strict=True))
    watched = DriftRetrainingClassifier(
        tree.HoeffdingTreeClassifier(), DriftDetector(), train_in_background=False
    )
    with_detector, without = (
        evaluate.progressive_val_score(pairs, model, metrics.Accuracy()).get()
        for model in (watched, tree.HoeffdingTreeClassifier())
    )
    assert with_detector > without + 0.02


@pytest.mark.parametrize(("extra", "library"), [("river", "river"), ("spark", "pyspark")])
def test_an_extra_loads_only_on_use_and_names_its_install_command(extra, library):
    code = f"import sys, wych; sys.modules.setdefault({library!r}, None); wych.{extra}"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert f'pip install ".[{extra}]"' in errors
