"""Bounds on what is read at once, so that no small input takes much memory."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wych.columns.cells import VECTOR_FIELDS
from wych.errors import DataError

MAX_CELL_CHARACTERS = 1 << 20
MAX_LINE_BYTES = 16 << 20
MAX_BATCH_CELLS = 2_000_000  # rows times columns, with a column for each key and each place in a list
MAX_BATCH_BYTES = 32 << 20  # of text
MAX_IDLE_LINES = 2_000_000  # A spreadsheet may export a million empty rows.
MAX_UNPACKED_BYTES = 256 << 20
MAX_UNPACKED_RATIO = 200


def flat_width(cells: pa.Array | pa.ChunkedArray) -> int:
    """An upper bound on the columns that these cells fill once structs, maps and lists are spread.

    >>> flat_width(pa.array([{"a": 1, "b": [1, 2, 3]}, {"a": 2, "b": [4]}]))
    4
    >>> flat_width(pa.array([{"type": 0, "size": 900, "indices": [7], "values": [0.5]}]))  # Spark ML's
    900
    """
    if (
        not pa.types.is_nested(kind := cells.type)
        or pa.types.is_union(kind)
        or pa.types.is_run_end_encoded(kind)
    ):
        return 1
    if pa.types.is_struct(kind):
        parts = dict(zip(kind.names, cells.flatten(), strict=True))
        is_vector = parts.keys() == VECTOR_FIELDS and pa.types.is_primitive(parts["size"].type)
        size = int(min(pc.max(parts["size"]).as_py() or 0, MAX_BATCH_CELLS)) if is_vector else 0
        return max(sum(map(flat_width, parts.values())), size)
    if pa.types.is_map(kind):
        keys, values = _items(cells).flatten()
        return (len(keys) if pa.types.is_nested(keys.type) else len(keys.unique())) * flat_width(values)
    return (pc.max(pc.list_value_length(cells)).as_py() or 0) * flat_width(_items(cells))


def decoded_size(cells: pa.Array) -> int:
    """The bytes of text in these cells, once each row has its own copy of what rows share.

    >>> decoded_size(pa.array(["long", "long", None]).dictionary_encode())
    8
    >>> decoded_size(pa.array(["a", "long", None], pa.string_view())[1:])
    4
    """
    if pa.types.is_struct(kind := cells.type):
        return sum(map(decoded_size, cells.flatten()))
    if pa.types.is_nested(kind) and kind.num_fields == 1:
        return decoded_size(_items(cells))
    if pa.types.is_dictionary(kind) and (lengths := _lengths(cells.dictionary)) is not None:
        return pc.sum(lengths.take(cells.indices), min_count=0).as_py()
    return 0 if (lengths := _lengths(cells)) is None else pc.sum(lengths, min_count=0).as_py()


def check_unpacked_size(unpacked: int, packed: int) -> None:
    """Refuse a part of a file that is tiny on disk, but must be held whole and is huge in memory."""
    if unpacked > max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * packed):
        raise DataError(
            f"{packed:,} bytes unpack to {unpacked >> 20:,} MB, and the limit is "
            f"{MAX_UNPACKED_BYTES >> 20} MB or {MAX_UNPACKED_RATIO} times the packed size",
            cure="Leave out the columns that repeat long text, or save it in smaller parts or as CSV.",
        )


def too_many_idle_lines(first: int) -> DataError:
    cause = f"over {MAX_IDLE_LINES:,} lines on end are blank or comments, which is the limit"
    return DataError(cause, row=first, cure="Remove them.")


def _items(lists: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """All that is in lists. A map is a list of structs."""
    if pa.types.is_map(lists.type):
        lists = lists.cast(pa.list_(pa.struct([lists.type.key_field, lists.type.item_field])))
    return pc.list_flatten(lists)


def _lengths(texts: pa.Array) -> pa.Array | None:
    if len(texts) and texts.type in (pa.string_view(), pa.binary_view()):  # Arrow has no function for these.
        views = np.frombuffer(texts.buffers()[1], np.int32, 4 * len(texts), 16 * texts.offset)
        return pa.array(views[::4])
    try:
        return pc.binary_length(texts)
    except pa.ArrowNotImplementedError:
        return None
