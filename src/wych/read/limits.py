"""Bounds on what is read at once, so that no small input takes much memory."""

import pyarrow as pa
import pyarrow.compute as pc

MAX_CELL_CHARACTERS = 1 << 20
MAX_LINE_BYTES = 16 << 20
MAX_BATCH_CELLS = 2_000_000  # rows times columns, with a column for each key and each place in a list


def flat_width(cells: pa.Array | pa.ChunkedArray) -> int:
    """An upper bound on the columns that these cells fill once structs, maps and lists are spread.

    >>> flat_width(pa.array([{"a": 1, "b": [1, 2, 3]}, {"a": 2, "b": [4]}]))
    4
    """
    if not pa.types.is_nested(kind := cells.type) or pa.types.is_union(kind):
        return 1
    if pa.types.is_struct(kind):
        return sum(map(flat_width, cells.flatten()))
    if pa.types.is_map(kind):
        entries = pa.list_(pa.struct([kind.key_field, kind.item_field]))
        keys, values = pc.list_flatten(cells.cast(entries)).flatten()
        return (len(keys) if pa.types.is_nested(keys.type) else len(keys.unique())) * flat_width(values)
    return (pc.max(pc.list_value_length(cells)).as_py() or 0) * flat_width(pc.list_flatten(cells))
