"""Where one key's rows stood in the input."""

import numpy as np

from wych.kernels.jit import Ints

_EXACT = 4096
NO_ROWS: Ints = np.empty((2, 0), np.int64)


def extended(landmarks: Ints, first: int, input_rows: Ints) -> Ints:
    """Note where a key's rows stood, from its row `first` on.

    Parameters
    ----------
    landmarks : ndarray of shape (2, n_landmarks)
        Row numbers in the key's count, above those in the input's. All of the newest rows are kept, and
        ever fewer of the older.
    first : int
    input_rows : ndarray of shape (n_rows,)
    """
    landmarks = np.hstack([landmarks, [first + np.arange(len(input_rows)), input_rows]])
    # Which rows stay depends on their count alone, and not on the batches in which they came.
    ages = (landmarks[0, -1:] - landmarks[0]) // _EXACT
    kept = landmarks[0] % 4 ** np.frexp(ages)[1].astype(np.int64) == 0
    kept[:1] = True
    return landmarks if kept.all() else landmarks[:, kept]


def input_row(landmarks: Ints, row: int) -> int:
    """Give the input's number for a key's row: an estimate if it is old, and -1 if before the input."""
    return int(np.interp(row, landmarks[0], landmarks[1], left=-1)) if landmarks.size else -1
