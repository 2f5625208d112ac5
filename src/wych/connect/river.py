"""The default model and the drift detector as River estimators."""

from typing import Any

from wych.core.stage import Event
from wych.errors import import_extra
from wych.job.engine import Job
from wych.monitors.drift.detector import DriftDetector as Detector

base: Any = import_extra("river.base", "river")

Row = dict[Any, Any]


class _Adapter:
    _job: Job
    _n_early = 0

    def _counted(self, x: Row) -> Row:
        """Before its first row, a scaler makes all rows alike. The job must still count each as waiting."""
        if self._job.n_rows:
            return x
        self._n_early += 1
        return {"": self._n_early}

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn one row, with the weight `w`."""
        self._job.learn_one(x, y, w)

    @property
    def events(self) -> list[Event]:
        """What has changed in the stream, as in `wych.Classifier.events_`."""
        return self._job.events


class Classifier(_Adapter, base.Classifier):
    """`wych.Classifier` for River. It needs no scaler, encoder or imputer before it.

    Parameters
    ----------
    preset
        "default" or "fast".
    balance
        Decide as if all classes were equally common.
    seed
        The same as `wych run --seed`.
    keys
        The columns for whose values the model keeps a history. By default it chooses them.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> evaluate.progressive_val_score(datasets.Phishing(), Classifier(), metrics.Accuracy()).get() > 0.88
    True
    """

    def __init__(
        self, preset: str = "default", balance: bool = False, seed: int = 0, keys: list[str] | None = None
    ) -> None:
        self.preset, self.balance, self.seed, self.keys = preset, balance, seed, keys
        self._job = Job(parameters={"preset": preset, "keys": keys}, balance=balance, seed=seed)

    @property
    def _multiclass(self) -> bool:
        return True

    def predict_one(self, x: Row) -> Any:
        """Predict a label, or None before the first."""
        return self._job.predict_one(self._counted(x))

    def predict_proba_one(self, x: Row) -> dict[Any, float]:
        """Give the probability of each label so far."""
        return self._job.predict_proba_one(self._counted(x))


class Regressor(_Adapter, base.Regressor):
    """`wych.Regressor` for River. It needs no scaler, encoder or imputer before it.

    Parameters
    ----------
    preset
        "default" or "fast".
    seed
        The same as `wych run --seed`.
    keys
        The columns for whose values the model keeps a history. By default it chooses them.
    aim
        Predict the "mean" or the "median".
    """

    def __init__(
        self, preset: str = "default", seed: int = 0, keys: list[str] | None = None, aim: str = "mean"
    ) -> None:
        self.preset, self.seed, self.keys, self.aim = preset, seed, keys, aim
        self._job = Job(task="regression", parameters={"preset": preset, "keys": keys, "aim": aim}, seed=seed)

    def predict_one(self, x: Row) -> float:
        """Predict an amount. River wants a float even before the first target, and gets 0."""
        amount = self._job.predict_one(self._counted(x))
        return 0.0 if amount is None else amount


class DriftDetector(base.DriftDetector, base.Estimator):
    """`wych.DriftDetector` for River, also as the detector inside one of its models."""

    def __init__(self) -> None:
        super().__init__()
        self._detector = Detector()

    def update(self, x: float) -> None:
        """Take the next number, and set `drift_detected`."""
        self._drift_detected = self._detector.update(x)
