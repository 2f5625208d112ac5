"""Check rows, targets and weights as scikit-learn's users expect.

Some messages repeat scikit-learn's own words, which its checks and its users' searches look for.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from wych.columns.cells import check_width
from wych.columns.frames import as_table
from wych.columns.table import Table
from wych.columns.targets import Classes, as_list, to_amounts
from wych.errors import DataError
from wych.job.checks import as_weights
from wych.job.sources import read_whole
from wych.kernels.jit import Floats, Ints


class Header(NamedTuple):
    """The columns of a model's first rows."""

    names: tuple[str, ...]
    named: bool  # False if they were told apart by position only


def _has_names(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return X.dtype.names is not None
    if isinstance(X, list | tuple):
        return not X or isinstance(X[0], Mapping)
    if hasattr(X, "iloc") and hasattr(X, "columns"):  # pandas numbers the columns that have no name.
        return list(X.columns) != list(range(X.shape[1]))
    return not sparse.issparse(X) and (isinstance(X, Mapping | Table) or hasattr(X, "schema"))


def _as_matrix(X: Any) -> Any:
    if isinstance(X, Iterator | str) or X is None:
        raise DataError(f"X is a {type(X).__name__}", cure="Pass an array, a data frame or a list of rows.")
    if sparse.issparse(X):
        check_width(X.shape[-1])
        X = X.toarray()
    elif not (isinstance(X, np.ndarray) or hasattr(X, "columns")):
        X = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if X.ndim != 2:
        raise DataError(
            f"X must have rows and columns, but has shape {X.shape}",
            cure="Reshape your data: X.reshape(1, -1) is one row, and X.reshape(-1, 1) one column.",
        )
    if not X.shape[1]:
        raise DataError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required")
    return X


def check_rows(X: Any, header: Header | None, owner: str) -> tuple[Table, Header]:
    """Turn `X` into a table whose names fit `header`, or give the header that `X` starts.

    Columns match by name if both have names, and otherwise by position.
    """
    named = _has_names(X := read_whole(X))
    table = as_table(X if named else _as_matrix(X))
    names = table.names
    if header is None or names == header.names:
        return table, header or Header(names, named)
    # An array's columns are called x0, x1 and so on, and a frame may call them that too.
    if named and (header.named or {*names} <= {*header.names} or {*names} >= {*header.names}):
        return table, header
    if len(names) != len(header.names):
        raise DataError(
            f"X has {len(names)} features, but {owner} is expecting {len(header.names)} features as input",
            cure="Columns can come and go only if they have names, as in a data frame.",
        )
    return table.renamed(header.names), header


def check_column(cells: Any, n_rows: int, name: str = "y") -> Any:
    """Return one cell for each row, with no change of type."""
    if isinstance(cells, list | tuple):
        flat = not cells or not isinstance(cells[0], list | tuple | np.ndarray)
    else:
        flat = isinstance(cells, pa.Array | pa.ChunkedArray) or len(getattr(cells, "shape", ())) == 1
    if not flat:
        if not np.asarray(cells).ndim:
            raise DataError(
                f"{name} should be a 1d array or a list, with a value for each row, not {cells!r:.60}"
            )
        cells = column_or_1d(np.asarray(cells), warn=True)
    if len(cells) != n_rows:
        raise DataError(f"X has {n_rows} rows, but {name} has {len(cells)}", cure="Give one for each row.")
    return cells


def check_fit_weights(sample_weight: Any, n_rows: int) -> Floats:
    """Return a weight for each row of a table that must have something to teach."""
    if not n_rows:
        raise DataError("X has no rows", cure="Fit on at least one.")
    if sample_weight is None:
        return np.ones(n_rows)
    weights = as_weights(check_column(sample_weight, n_rows, "sample_weight"), n_rows)
    if not weights.any():
        raise DataError("every weight is zero", cure="Give some rows a positive weight.")
    return weights


def check_fit_amounts(y: Any, n_rows: int) -> Floats:
    """Return a regressor's targets, none of which may be missing."""
    amounts = to_amounts(check_column(y, n_rows))
    _refuse_first(np.isnan(amounts), "the target is missing or infinite", "Drop such rows before fit.")
    return amounts


def check_fit_labels(y: Any, n_rows: int) -> tuple[NDArray[Any], Ints]:
    """Return the sorted classes, and each row's position among them. No label may be missing."""
    y = check_column(y, n_rows)
    if (array := np.asarray(y)).dtype.kind == "f":
        cure = "Use a regressor, or pass the classes as text."
        with np.errstate(invalid="ignore"):
            _refuse_first(array % 1 > 0, "Unknown label type: the target is continuous", cure)
        _refuse_first(np.isinf(array), "the target is infinite", "Drop such rows before fit.")
    classes = Classes()
    numbers = classes.encode(y)
    _refuse_first(numbers < 0, "the target is missing", "Drop such rows before fit.")
    labels, places = sort_labels(classes.labels)
    return labels, places[numbers]


def with_classes(labels: Iterable[Any], classes: Any) -> list[Any]:
    """Add the `classes` that a user lists, if any, as Python's own types."""
    listed = () if classes is None else as_list(classes)
    return list(
        dict.fromkeys([*labels, *(one.item() if isinstance(one, np.generic) else one for one in listed)])
    )


def sort_labels(labels: list[Any]) -> tuple[NDArray[Any], Ints]:
    """Return distinct labels as a sorted array that keeps their types, and where each one went."""
    try:
        order = sorted(range(len(labels)), key=labels.__getitem__)
    except TypeError:
        order = sorted(range(len(labels)), key=lambda number: repr(labels[number]))
    kinds = set(map(type, labels))
    native = kinds in ({bool}, {int}, {float}) and all(abs(label) < 2**63 for label in labels)
    return np.fromiter(map(labels.__getitem__, order), kinds.pop() if native else object), np.argsort(order)


def _refuse_first(wrong: NDArray[np.bool_], cause: str, cure: str) -> None:
    if wrong.any():
        raise DataError(cause, cure=cure, row=int(wrong.argmax()))
