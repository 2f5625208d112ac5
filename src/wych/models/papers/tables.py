"""The frame of the batch models: a table that is read in pieces, and a model fitted on all of it."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from wych.core.layout import Layout
from wych.core.state import Stateful, Tree
from wych.kernels.jit import Floats, Ints
from wych.models.papers.encoder import Encoder, amount_scaling, scale_amounts

SAMPLE = 4096  # Rows that settle the scaling.


class Examples(NamedTuple):
    """Labelled rows. Their raw values are fetched on demand, so that a fit never copies them all."""

    values: Callable[[slice | Ints], Floats]
    layout: Layout
    targets: Floats  # class numbers or amounts
    weights: Floats
    n_classes: int  # 0 for amounts

    def merged(self, rows: slice = slice(None)) -> "Examples":
        """Give these rows in a fixed order, with their repeats turned into weights."""
        values, targets = self.values(rows), self.targets[rows]
        keys = np.nan_to_num(np.c_[values, targets], nan=np.inf, copy=False)
        _, firsts, places = np.unique(
            keys.view(f"V{keys[0].nbytes}")[:, 0], return_index=True, return_inverse=True
        )
        weights = np.bincount(places, self.weights[rows]).astype(float)
        return self._replace(values=values[firsts].__getitem__, targets=targets[firsts], weights=weights)


def pieces(n_rows: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, n_rows, size))


class TableModel(Stateful):
    """Scores rows with a column for each class, fitted to -1 and 1, or with one column of amounts."""

    saved: tuple[str, ...] = ("n_classes", "centre", "scale")
    """The attributes that, with the settings and the encoder, are the state."""

    def __init__(self, settings: Tree) -> None:
        self.settings, self.encoder = settings, Encoder()
        self.n_classes, self.centre, self.scale = 0, 0.0, 1.0

    @abstractmethod
    def fit(self, examples: Examples) -> None: ...

    @abstractmethod
    def _scores(self, values: Floats) -> Floats: ...

    def scores(self, values: Floats) -> Floats:
        return self._scores(values) * self.scale + self.centre

    def _random(self) -> np.random.Generator:
        return np.random.default_rng(self.settings["seed"] % 2**64)

    def _fix_scaling(self, examples: Examples) -> Ints:
        """Fit the encoder and the targets' scale. Gives the sample of rows that set them."""
        n_rows = len(examples.targets)
        sample = np.sort(self._random().choice(n_rows, min(n_rows, SAMPLE), replace=False))
        self.encoder.extend(examples.values(sample), examples.layout)
        if n_rows > SAMPLE:  # The sample may lack rare flags and categories.
            for piece in pieces(n_rows, SAMPLE):
                self.encoder.extend(examples.values(piece), examples.layout)
        self.n_classes = examples.n_classes
        if not self.n_classes:
            self.centre, self.scale = amount_scaling(examples.targets[sample])
        return sample

    def _targets(self, targets: Floats) -> Floats:
        if self.n_classes:
            return np.where(targets[:, None] == np.arange(self.n_classes), 1.0, -1.0)
        return scale_amounts(targets, self.centre, self.scale)

    def snapshot(self) -> Tree:
        learned = {name: getattr(self, name) for name in self.saved}
        return {"settings": self.settings, "encoder": self.encoder.snapshot(), **learned}

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        model = cls(**tree["settings"])
        model.encoder = Encoder.restore(tree["encoder"])
        for name in cls.saved:
            setattr(model, name, copy.deepcopy(tree[name]))
        return model


def default_gamma(inputs: Any) -> float:
    """One over the inputs' total variance, which is 1 / d for d standardised columns."""
    return 1 / (float(inputs.var(axis=0, dtype=float).sum()) or 1.0)
