"""The one file format: safetensors that hold the arrays and the JSON, under a checksum."""

import hashlib
import io
import json
import os
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

import wych
from wych.core.state import Tree
from wych.errors import DataError, UsageError, WychError
from wych.persist.blobs import Blob
from wych.persist.migrations import FORMAT, migrate

_NO_CHECKSUM = b"0" * 64
_CHECKSUM_KEY = b'"sha256":"'
_ARRAY, _BLOB, _PAIRS = "$array", "$blob", "$pairs"
_SCALARS = {str, int, float, bool, type(None)}
_LONGEST_HEADER = 100_000_000  # safetensors' own limit


def _flatten(node: Any, path: str, tensors: dict[str, Any]) -> Any:
    """Move a tree's arrays and blobs into `tensors`, leaving JSON that refers to them."""
    if type(node) in _SCALARS:
        return node
    if isinstance(node, Blob):
        tensors[name := f"{len(tensors)}{path}"] = node
        return {_BLOB: name}
    if isinstance(node, np.ndarray):
        # A snapshot marks the arrays that will never change as read-only.
        tensors[name := f"{len(tensors)}{path}"] = node.copy() if node.flags.writeable else node
        return {_ARRAY: name}
    if isinstance(node, dict):
        if all(type(key) is str and not key.startswith("$") for key in node):
            return {
                key: _flatten(value, f"{path}.{ascii(key)[1:-1]}", tensors) for key, value in node.items()
            }
        return {_PAIRS: _flatten(list(node.items()), path, tensors)}
    if isinstance(node, list | tuple):
        return [item if type(item) in _SCALARS else _flatten(item, path, tensors) for item in node]
    return node.item() if isinstance(node, np.generic) else node


class Encoded:
    """A saved file that has yet to be written, and that no longer depends on the model.

    safetensors' own writer needs all of a file in memory, which millions of pending rows would fill.
    """

    def __init__(self, tensors: dict[str, Any]) -> None:
        self._format = FORMAT
        self._tensors = dict(sorted(tensors.items(), key=lambda item: -getattr(item[1], "itemsize", 1)))

    def _header(self) -> bytes:
        metadata = {"wych_format": str(self._format), "wych_version": wych.__version__}
        entries: dict[str, Any] = {"__metadata__": metadata | {"sha256": _NO_CHECKSUM.decode()}}
        end = 0
        for name, tensor in self._tensors.items():
            dtype, shape = (
                ("U8", [tensor.nbytes]) if isinstance(tensor, Blob) else (_dtype(tensor), tensor.shape)
            )
            entries[name] = {
                "dtype": dtype,
                "shape": shape,
                "data_offsets": [end, end := end + tensor.nbytes],
            }
        text = json.dumps(entries, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        return len(text).to_bytes(8, "little") + text

    def write(self, file: BinaryIO) -> None:
        """Write to the start of an empty file."""
        file.write(header := self._header())
        digest = hashlib.sha256(header)
        for tensor in self._tensors.values():
            data = bytes(tensor) if isinstance(tensor, Blob) else tensor.ravel().view(np.uint8).data
            digest.update(data)
            file.write(data)
        file.seek(_checksum_place(header).start)
        file.write(digest.hexdigest().encode())

    def __bytes__(self) -> bytes:
        self.write(file := io.BytesIO())
        return file.getvalue()


def _dtype(array: NDArray[Any]) -> str:
    return "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"


def _checksum_place(header: bytes | bytearray) -> slice:
    start = header.index(_CHECKSUM_KEY) + len(_CHECKSUM_KEY)
    return slice(start, start + len(_NO_CHECKSUM))


def encode(tree: Tree) -> Encoded:
    """Copy what may change of a tree. The slow part, writing, can then run while the model goes on."""
    tensors: dict[str, Any] = {}
    try:
        text = json.dumps(_flatten(tree, "", tensors), separators=(",", ":"))
    except TypeError as error:
        raise UsageError(
            f"cannot save: {error}. Use text, numbers or booleans as labels and parameters."
        ) from None
    # As an array, since safetensors bounds the size of its header.
    return Encoded(tensors | {"json": np.frombuffer(text.encode(), np.uint8)})


def _verify(file: BinaryIO, source: str | None) -> int:
    """Check a file against its checksum, which is that of the file with zeros there. Return its format."""
    try:
        size = file.read(8)
        header = bytearray(size + file.read(min(int.from_bytes(size, "little"), _LONGEST_HEADER)))
        metadata, place = json.loads(header[8:])["__metadata__"], _checksum_place(header)
        saved_format, checksum = int(metadata["wych_format"]), header[place]
        header[place] = _NO_CHECKSUM
        digest = hashlib.sha256(header)
        while chunk := file.read(1 << 20):
            digest.update(chunk)
        intact = digest.hexdigest().encode() == checksum
    except (ValueError, KeyError, TypeError, RecursionError):
        saved_format, intact = 0, False
    if saved_format > FORMAT:
        cause = f"saved by wych {metadata.get('wych_version')} in a newer format than this one reads"
        raise DataError(cause, cure="Upgrade wych.", source=source)
    if not intact:
        raise DataError("damaged, incomplete or not saved by wych", cure="Use another copy.", source=source)
    return saved_format


def _inflate(tensor: Callable[[str], Any], saved_format: int) -> Tree:
    def leaf(node: dict[str, Any]) -> Any:
        if _BLOB in node:
            return Blob(tensor(node[_BLOB]).data)
        return tensor(node[_ARRAY]) if _ARRAY in node else dict(node[_PAIRS]) if _PAIRS in node else node

    return migrate(json.loads(tensor("json").tobytes(), object_hook=leaf), saved_format)


def decode(data: bytes, source: str | None = None) -> Tree:
    saved_format = _verify(io.BytesIO(data), source)
    with checking(source):
        return _inflate(safetensors.numpy.load(bytes(data)).__getitem__, saved_format)


def read_tree(path: Path) -> Tree:
    """Read a saved file, whose blobs go from disk to disk."""
    if not path.is_file():  # such as a pipe, which can be read only once
        return decode(path.read_bytes(), str(path))
    with path.open("rb") as file:
        saved_format = _verify(file, str(path))
    with checking(str(path)), safetensors.safe_open(path, "numpy", backend="pread") as tensors:
        return _inflate(tensors.get_tensor, saved_format)


def describe(model: Any) -> Tree:
    """Describe a job or an estimator, with the public name of its class."""
    kind = type(model).__name__
    if kind not in wych.__all__ or not hasattr(model, "snapshot"):
        raise UsageError(f"only wych's own jobs and models can be saved, and a {kind} is not one.")
    return {"kind": kind, "state": model.snapshot()}


def revive(tree: Tree, source: str | None = None) -> Any:
    if tree.get("kind") not in wych.__all__:
        raise DataError(f"holds a {tree.get('kind')!r}, unknown here", cure="Upgrade wych.", source=source)
    with checking(source):
        return getattr(wych, tree["kind"]).restore(tree["state"])


@contextmanager
def checking(source: str | None) -> Iterator[None]:
    """Report a tree that does not fit what is restored from it."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, safetensors.SafetensorError) as error:
        cause = error.cause if isinstance(error, DataError) else f"its contents do not fit ({error!r})"
        raise DataError(cause, cure="Use another copy.", source=source) from error


def _freeze(model: Any) -> Encoded:
    with getattr(model, "_lock", nullcontext()):  # Another thread may be teaching it.
        return encode(describe(model))


def to_bytes(model: Any) -> bytes:
    """Return what `save` would write."""
    return bytes(_freeze(model))


def from_bytes(data: bytes) -> Any:
    return revive(decode(data))


def sync_file(handle: int) -> None:
    """Make what was written to an open file survive a power cut."""
    if sys.platform == "darwin":  # There, fsync leaves it in the drive's cache.
        import fcntl

        with suppress(OSError):  # Some file systems, such as SMB, lack this.
            fcntl.fcntl(handle, fcntl.F_FULLFSYNC)
            return
    os.fsync(handle)


def sync_folder(folder: Path) -> None:
    """Make a rename in `folder` survive a power cut."""
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            sync_file(handle)
        finally:
            os.close(handle)


def write_atomically(path: Path, data: bytes | Encoded) -> None:
    """Write beside `path` and then rename, so that it is always one whole file or the other."""
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a plain file, so it cannot be replaced. Name a file.")
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("wb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            if isinstance(data, Encoded):
                data.write(file)
            else:
                file.write(data)
            file.flush()
            sync_file(file.fileno())
        draft.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        raise WychError(f"cannot write {path}: {error.strerror}. Nothing was overwritten.") from None
    finally:
        draft.unlink(missing_ok=True)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Keep a job or any wych estimator in one file, which holds no code.

    Examples
    --------
    >>> import tempfile, wych
    >>> job = wych.Job(model="majority")
    >>> job.learn_one({"temp": 20.0}, "normal")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     wych.save(job, f"{folder}/pump.wych")
    ...     wych.load(f"{folder}/pump.wych").predict_one({"temp": 21.0})
    'normal'
    """
    write_atomically(Path(path).resolve(), _freeze(model))


def load(path: str | os.PathLike[str]) -> Any:
    """Open what `save` or `wych run --save` wrote. It goes on exactly where it stopped.

    Raises
    ------
    DataError
        If the file is damaged, or comes from a newer format.
    """
    return revive(read_tree(Path(path)), str(path))
