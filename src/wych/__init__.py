"""Learn from data that keeps arriving and keeps changing."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Public names load on first use, so that `wych --help` pays for neither Numba nor scikit-learn.
_HOMES = {
    "Classifier": "wych.estimators.default",
    "DataError": "wych.errors",
    "Job": "wych.job.engine",
    "KeyedJobs": "wych.job.keyed",
    "load": "wych.job.saving",
    "save": "wych.job.saving",
    "Regressor": "wych.estimators.default",
    "UsageError": "wych.errors",
    "WychError": "wych.errors",
    "evaluate": "wych.estimators.evaluation",
}

_MODULES = ["streams"]

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"wych.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'wych' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
