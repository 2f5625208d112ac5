"""Try other values for the settings that a paper leaves open."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from wych.models.build import learner_class, parameters_of


def taken_by(model: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Keep those of an experiment's settings that a model has."""
    known = parameters_of(learner_class(model, "classification"))
    return {name: value for name, value in settings.items() if name in known}


def variants(tried: Mapping[str, Sequence[Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield a title and a change: first no change, and then each value of each setting alone.

    >>> list(variants({"k": (1, 5)}))
    [('as chosen', {}), ('k = 1', {'k': 1}), ('k = 5', {'k': 5})]
    """
    yield "as chosen", {}
    for name, values in tried.items():
        yield from ((f"{name} = {value}", {name: value}) for value in values)
