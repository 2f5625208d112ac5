"""Learn from data that keeps arriving and keeps changing."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Public names load on first use, so that `wych --help` pays for neither Numba nor scikit-learn.
_HOMES = {
    "Classifier": "wych.estimators.default",
    "ColumnOptions": "wych.columns.options",
    "DataError": "wych.errors",
    "DriftDetector": "wych.monitors.drift.detector",
    "Job": "wych.job.engine",
    "KeyedJobs": "wych.job.keyed",
    "load": "wych.persist.saving",
    "save": "wych.persist.saving",
    "Regressor": "wych.estimators.default",
    "UsageError": "wych.errors",
    "WychError": "wych.errors",
    "evaluate": "wych.estimators.evaluation",
    "ELMClassifier": "wych.estimators.papers.elm",
    "ELMRegressor": "wych.estimators.papers.elm",
    "KernelELMClassifier": "wych.estimators.papers.elm",
    "KernelELMRegressor": "wych.estimators.papers.elm",
    "OSELMClassifier": "wych.estimators.papers.online_elm",
    "OSELMRegressor": "wych.estimators.papers.online_elm",
    "EOSELMClassifier": "wych.estimators.papers.online_elm",
    "CWEOSELMClassifier": "wych.estimators.papers.online_elm",
    "DELMClassifier": "wych.estimators.papers.online_elm",
    "ChunkKNNClassifier": "wych.estimators.papers.neighbours",
    "MineClassClassifier": "wych.estimators.papers.neighbours",
    "CNCBMClassifier": "wych.estimators.papers.neighbours",
    "SampleELMClassifier": "wych.estimators.papers.selm",
    "SampleELMRegressor": "wych.estimators.papers.selm",
}

_MODULES = ["river", "spark", "streams"]

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"wych.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'wych' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
