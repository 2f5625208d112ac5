import subprocess
import sys
from statistics import geometric_mean
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest

import wych

pytest.importorskip("river")

from river import checks, compose, datasets, drift, evaluate, metrics, preprocessing, tree

from wych.river import Classifier, DriftDetector, Regressor


@pytest.mark.parametrize("kind", [Classifier, Regressor, DriftDetector])
def test_rivers_own_checks(kind):
    checks.check_estimator(kind())


def rivers_accuracy(model, X, y, **options):
    pairs = list(zip(X.to_pylist(), y, strict=True))
    return evaluate.progressive_val_score(pairs, model, metrics.Accuracy(), **options).get()


def test_progressive_validation_gives_the_commands_accuracy():
    stream = wych.streams.transactions(3000)
    expected = wych.evaluate(wych.Classifier(), stream.X, stream.y).accuracy
    assert rivers_accuracy(Classifier(), stream.X, stream.y.tolist()) == pytest.approx(expected)


def test_late_labels_cost_no_more_than_in_the_command(outside):
    ratios = []
    for name in ("elec2", "weather", "outdoor", "phishing"):
        table = pq.read_table(outside / "data" / f"{name}.parquet")[:12_000]
        X, y = table.drop("target"), table["target"].to_pylist()
        commands_error = 1 - wych.evaluate(wych.Classifier(), X, y, delay=1000).accuracy
        ratios.append((1 - rivers_accuracy(Classifier(), X, y, delay=1001)) / commands_error)
    assert geometric_mean(ratios) <= 1.1


@pytest.mark.parametrize(("delay", "age"), [(None, 0), (101, 100)])
def test_the_lag_of_labels_is_measured_behind_a_scaler(delay, age):
    stream, model = wych.streams.sea(400), Classifier()
    with mock.patch.object(learner := model._job.learner, "answer", wraps=learner.answer) as answer:
        rivers_accuracy(preprocessing.StandardScaler() | model, stream.X, stream.y, delay=delay)
    assert {call.args[1] for call in answer.call_args_list[101:]} == {age}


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
    stream = wych.streams.hyperplane(4000, drifts=[2000])
    plain = tree.HoeffdingTreeClassifier()
    watched = drift.DriftRetrainingClassifier(plain.clone(), DriftDetector(), train_in_background=False)
    assert rivers_accuracy(watched, stream.X, stream.y) > rivers_accuracy(plain, stream.X, stream.y) + 0.02


@pytest.mark.parametrize(("extra", "library"), [("river", "river"), ("spark", "pyspark")])
def test_an_extra_loads_only_on_use_and_names_its_install_command(extra, library):
    code = f"import sys, wych; sys.modules.setdefault({library!r}, None); wych.{extra}"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert f'pip install ".[{extra}]"' in errors
