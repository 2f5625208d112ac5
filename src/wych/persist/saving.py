"""The one file format: safetensors that hold the arrays and the JSON, under a checksum."""

import hashlib
import json
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

import wych
from wych.core.state import Tree
from wych.errors import DataError, UsageError, WychError
from wych.persist.migrations import FORMAT, migrate

_NO_CHECKSUM = b"0" * 64
_CHECKSUM_KEY = b'"sha256":"'
_ARRAY, _PAIRS = "$array", "$pairs"


def _flatten(node: Any, path: str, arrays: dict[str, Any]) -> Any:
    """Move a tree's arrays into `arrays`, leaving JSON that refers to them."""
    if isinstance(node, np.ndarray):
        name = f"{len(arrays)}{path}"
        arrays[name] = np.asarray(node, order="C")  # safetensors ignores strides
        return {_ARRAY: name}
    if isinstance(node, dict):
        if all(type(key) is str and not key.startswith("$") for key in node):
            return {key: _flatten(value, f"{path}.{ascii(key)[1:-1]}", arrays) for key, value in node.items()}
        return {_PAIRS: _flatten(list(node.items()), path, arrays)}
    if isinstance(node, list | tuple):
        return [item if type(item) is str else _flatten(item, path, arrays) for item in node]
    return node.item() if isinstance(node, np.generic) else node


def _checksum(data: bytes | bytearray) -> tuple[slice, bytes]:
    """Find the checksum's place, and hash the file as it is with zeros there."""
    start = data.index(_CHECKSUM_KEY) + len(_CHECKSUM_KEY)
    place, view = slice(start, start + len(_NO_CHECKSUM)), memoryview(data)
    digest = hashlib.sha256(view[: place.start])
    digest.update(_NO_CHECKSUM)
    digest.update(view[place.stop :])
    return place, digest.hexdigest().encode()


def encode(tree: Tree) -> bytearray:
    arrays: dict[str, Any] = {}
    try:
        text = json.dumps(_flatten(tree, "", arrays), separators=(",", ":"))
    except TypeError as error:
        raise UsageError(
            f"cannot save: {error}. Use text, numbers or booleans as labels and parameters."
        ) from None
    # As an array, since safetensors bounds the size of its header.
    arrays["json"] = np.frombuffer(text.encode(), np.uint8)
    metadata = {"wych_format": str(FORMAT), "wych_version": wych.__version__, "sha256": _NO_CHECKSUM.decode()}
    data = bytearray(safetensors.numpy.save(arrays, metadata))
    place, checksum = _checksum(data)
    data[place] = checksum
    return data


def decode(data: bytes, source: str | None = None) -> Tree:
    try:
        metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        newer = int(metadata["wych_format"]) > FORMAT
        place, checksum = _checksum(data)
        intact = data[place] == checksum
    except (ValueError, KeyError, TypeError, RecursionError):
        newer = intact = False
    if newer:
        cause = f"saved by wych {metadata.get('wych_version')} in a newer format than this one reads"
        raise DataError(cause, cure="Upgrade wych.", source=source)
    if not intact:
        raise DataError("damaged, incomplete or not saved by wych", cure="Use another copy.", source=source)
    arrays = safetensors.numpy.load(bytes(data))

    def inflate(node: dict[str, Any]) -> Any:
        return arrays[node[_ARRAY]] if _ARRAY in node else dict(node[_PAIRS]) if _PAIRS in node else node

    with checking(source):
        return migrate(
            json.loads(arrays["json"].tobytes(), object_hook=inflate), int(metadata["wych_format"])
        )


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
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        cause = error.cause if isinstance(error, DataError) else f"its contents do not fit ({error!r})"
        raise DataError(cause, cure="Use another copy.", source=source) from error


def to_bytes(model: Any) -> bytes:
    """Return what `save` would write."""
    return bytes(encode(describe(model)))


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


def write_atomically(path: Path, data: bytes | bytearray) -> None:
    """Write beside `path` and then rename, so that it is always one whole file or the other."""
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a plain file, so it cannot be replaced. Name a file.")
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("wb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            file.write(data)
            file.flush()
            sync_file(file.fileno())
        draft.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        raise WychError(f"cannot write {path}: {error.strerror}. Nothing was overwritten.") from None
    finally:
        draft.unlink(missing_ok=True)


def read_tree(path: Path) -> Tree:
    return decode(path.read_bytes(), str(path))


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
    write_atomically(Path(path).resolve(), encode(describe(model)))


def load(path: str | os.PathLike[str]) -> Any:
    """Open what `save` or `wych run --save` wrote. It goes on exactly where it stopped.

    Raises
    ------
    DataError
        If the file is damaged, or comes from a newer format.
    """
    return revive(read_tree(Path(path)), str(path))
