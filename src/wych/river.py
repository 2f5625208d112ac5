"""wych's classifier, regressor and drift detector as River estimators."""

from wych.connect.river import Classifier, DriftDetector, Regressor

__all__ = ["Classifier", "DriftDetector", "Regressor"]
