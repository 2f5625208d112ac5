"""Labels as numbers: a class's place among the job's targets, or an amount. NaN is no label."""

import math
import reprlib
from numbers import Number
from typing import Any

import numpy as np

from wych.columns.quantities import parse_number
from wych.columns.targets import Classes, as_list, to_amount, to_amounts
from wych.core.guard import allow_interrupt
from wych.decisions.policy import Policy
from wych.errors import DataError, UsageError
from wych.job.settings import Settings
from wych.kernels.jit import Floats

_LABELS_AT_ONCE = 1 << 14


def encode_labels(cells: Any, targets: Classes, settings: Settings, policy: Policy, live: bool) -> Floats:
    """Number a column of labels, and add new classes to `targets`. If that is refused, rewind them.

    In a `live` stream, a word is also refused where all labels so far are numbers written as text.
    """
    labels, n_known = np.empty(len(cells)), len(targets.labels)
    for start in range(0, len(cells), _LABELS_AT_ONCE):
        allow_interrupt()
        part = slice(start, start + _LABELS_AT_ONCE)
        try:
            labels[part] = (to_amounts if settings.task == "regression" else targets.encode)(cells[part])
        except DataError as error:
            error.row = None if error.row is None else start + error.row
            raise
    for code in range(n_known, len(targets.labels)):
        try:
            _check_new_class(targets, code, settings, live)
        except DataError as error:
            error.row = int(np.argmax(labels == code))
            raise
    if len(targets.labels) > n_known:
        policy.check_classes(targets.labels)
    return labels if settings.task == "regression" else np.where(labels < 0, np.nan, labels)


def encode_label(cell: Any, targets: Classes, settings: Settings, policy: Policy) -> float:
    """Do as `encode_labels` does, for one label."""
    if settings.task == "regression":
        return to_amount(cell)
    n_known, code = len(targets.labels), targets.encode_one(cell)
    if code == n_known:
        _check_new_class(targets, code, settings, live=False)
        policy.check_classes(targets.labels)
    return code if code >= 0 else math.nan


def _check_new_class(targets: Classes, code: int, settings: Settings, live: bool) -> None:
    label = targets.labels[code]
    if settings.classes is not None and not _is_among(label, settings.classes):
        listed = reprlib.repr(list(settings.classes))
        raise DataError(
            f"the label {reprlib.repr(label)} is not one of the classes {listed}",
            cure="Mend the label, or add it to --classes or, in Python, classes.",
        )
    # The default label is typed on a command line, and so says nothing of the stream's type.
    earlier = [known for known in targets.labels[:code] if known != settings.default_label] or [label]
    found, cure = _type_of(label), "Give every label the same type."
    fits = found == _type_of(earlier[0])
    if (
        isinstance(earlier[0], str) and targets.merge_spellings and _spells_number(earlier[0])
    ):  # as CSV has them
        fits = fits or found == "a number"
        if live and len(earlier) > 1 and settings.classes is None and not _spells_number(label):
            fits, found = not all(map(_spells_number, earlier)), "a word"
            cure = "Mend the label or, if it is a class, list them all with --classes."
    if not fits:
        like = reprlib.repr(earlier[0])
        raise DataError(
            f"the label {reprlib.repr(label)} is {found}, but the stream's are like {like}", cure=cure
        )


def _spells_number(label: Any) -> bool:
    return isinstance(label, Number) or parse_number(str(label).strip()) is not None


def _type_of(label: Any) -> str:
    return "a number" if isinstance(label, Number) else "text" if isinstance(label, str) else "an object"


def _is_among(label: Any, classes: Any) -> bool:
    (known := Classes()).encode(as_list(classes) * 2)  # Twice, or a long list would pass for rows' names.
    return known.find(label) >= 0


def default_label_of(settings: Settings, targets: Classes) -> float:
    """Check the settings against the classes so far, and number the default label."""
    default, listed = settings.default_label, settings.classes
    for label in () if listed is None else [*targets.labels, *([] if default is None else [default])]:
        if not _is_among(label, listed):
            raise UsageError(f"the classes must include {label!r}, which this job uses. Add it to them.")
    if default is None:
        return math.nan
    if settings.task == "regression":
        number = to_amount(default)
    elif (number := targets.find(default)) < 0 and (number := targets.encode_one(default)) < 0:
        number = math.nan
    if math.isnan(number):
        raise UsageError(f"the default label {default!r} means 'no label'. Name another.")
    return float(number)
