"""Find a learner in the catalogue, and build it with the user's parameters."""

import inspect
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from wych.core.stage import Task
from wych.errors import UsageError
from wych.models.catalogue import CATALOGUE
from wych.models.protocol import Learner


def learner_class(model: str, task: Task) -> type[Learner]:
    if model not in CATALOGUE:
        raise UsageError(f"there is no model called {model!r}. Choose from {', '.join(CATALOGUE)}.")
    home = getattr(CATALOGUE[model], task)
    if home is None:
        able = [name for name, entry in CATALOGUE.items() if getattr(entry, task)]
        raise UsageError(f"the model {model!r} does not do {task}. Choose from {', '.join(able)}.")
    return resolve_name(home)


def parameters_of(kind: type[Learner]) -> dict[str, Any]:
    """A learner's parameters and their defaults, with those that it hands on to its base class."""
    defaults: dict[str, Any] = {}
    for parameter in inspect.signature(kind).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            defaults = parameters_of(kind.__bases__[0]) | defaults
        elif parameter.name != "seed":
            defaults[parameter.name] = parameter.default
    return defaults


def build_learner(model: str, task: Task, seed: int, parameters: Mapping[str, Any]) -> Learner:
    kind: Any = learner_class(model, task)
    try:
        return kind(seed=seed, **parameters)
    except TypeError as error:
        known = parameters_of(kind)
        unknown = [name for name in parameters if name not in known]
        cause = f"has no parameter {unknown[0]!r}" if unknown else f"cannot take {dict(parameters)} ({error})"
        raise UsageError(f"the model {model!r} {cause}. It takes {', '.join(known) or 'none'}.") from error
