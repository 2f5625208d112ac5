"""Where the ELMs' matrix work runs. The maths is written once, against the array API."""

from typing import Any

import numpy as np

from wych.errors import UsageError, import_extra
from wych.kernels.ridge import solve_ridge

Array = Any
"""A NumPy array or a PyTorch tensor."""


def to_host(array: Array) -> Any:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


class Device:
    """NumPy, on the CPU."""

    xp: Any = np
    chunk_cells = 1 << 22  # Hidden values held at once. Memory does not grow with the rows.

    def put(self, array: Array, dtype: str = "float64") -> Array:
        return np.asarray(array, dtype)

    def zeros(self, *shape: int) -> Array:
        return np.zeros(shape)

    def add_gram(self, gram: Array, rows: Array) -> None:
        """Add `rows.T @ rows` to at least the lower triangle of `gram`."""
        gram += rows.T @ rows  # NumPy sees the symmetry, and does half of the work.

    def solve(self, gram: Array, moment: Array, ridge: float) -> Array:
        return solve_ridge(gram, moment, ridge)

    def factor(self, gram: Array, ridge: float) -> Array | None:
        """The Cholesky factor of `gram` plus the ridge, if that sum is positive definite."""
        identity = self.xp.eye(len(gram), dtype=gram.dtype, device=gram.device)
        try:
            return self.xp.linalg.cholesky(gram + ridge * identity)
        except self.xp.linalg.LinAlgError:
            return None


class TorchDevice(Device):
    """A device of PyTorch's. Rows go to it chunk by chunk, and the sums stay there."""

    chunk_cells = 1 << 27
    panel = 512

    def __init__(self, name: str) -> None:
        self._torch = import_extra("torch", "gpu")
        self.xp = import_extra("array_api_compat.torch", "gpu")
        try:
            self._device = self._torch.zeros(1, dtype=self._torch.float64, device=name).device
        except (RuntimeError, AssertionError, TypeError, ImportError) as error:
            cause = str(error).partition("\n")[0].partition(". ")[0]
            raise UsageError(f"the device {name!r} is not available: {cause}. Use device='cpu'.") from None

    def put(self, array: Array, dtype: str = "float64") -> Array:
        return self.xp.asarray(array, device=self._device).to(getattr(self.xp, dtype))

    def zeros(self, *shape: int) -> Array:
        return self.xp.zeros(shape, dtype=self.xp.float64, device=self._device)

    def add_gram(self, gram: Array, rows: Array) -> None:
        # PyTorch has no symmetric product. Panels skip nearly all of the upper triangle.
        for start in range(0, len(gram), self.panel):
            stop = start + self.panel
            gram[start:stop, :stop] += rows[:, start:stop].T @ rows[:, :stop]

    def solve(self, gram: Array, moment: Array, ridge: float) -> Array:
        if not ridge or (factor := self.factor(gram, ridge)) is None:
            return self.put(solve_ridge(to_host(gram), to_host(moment), ridge))
        return self._torch.cholesky_solve(moment, factor)


def find_device(name: str) -> Device:
    """The name "cpu" means NumPy. Any other, such as "cuda", "cuda:1" or "torch:cpu", is PyTorch's."""
    if not isinstance(name, str):
        raise UsageError(f"device must be a name such as 'cpu' or 'cuda', not {name!r}.")
    return Device() if name == "cpu" else TorchDevice(name.removeprefix("torch:"))
