"""The container of all that fastrl saves: a versioned .npz with a JSON header, and no pickle."""

from __future__ import annotations

import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from fastrl.core.errors import ModelError
from fastrl.core.files import replacing

VERSION = 2

Header: TypeAlias = dict[str, Any]  # anything that JSON can hold

_HEADER_ENTRY = "fastrl"  # the array that holds the header's bytes

# What zipfile, NumPy, JSON and our own readers raise on a file that is not what they expect.
_SIGNS_OF_DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    EOFError,
    OSError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


def write_archive(path: str | os.PathLike[str], header: Header, arrays: dict[str, Any]) -> None:
    """Write the file whole or not at all, adding the format's version and a digest to the header."""
    for name, array in arrays.items():
        if np.asarray(array).dtype.hasobject:  # `savez` would pickle it, and cannot be told otherwise before NumPy 2.2
            raise ModelError(f"{name} holds Python objects, which cannot be saved")
    header = {"version": VERSION} | header
    header["digest"] = digest(header, arrays)
    entries: dict[str, Any] = {_HEADER_ENTRY: np.frombuffer(json.dumps(header).encode(), np.uint8)}
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **entries, **arrays)


@contextmanager
def reading_archive(path: str | os.PathLike[str]) -> Iterator[tuple[Header, dict[str, Any]]]:
    """Yield the header and the arrays.

    Whatever is amiss in them is reported as damage, whether it is found here or in the block.
    """
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(archive[_HEADER_ENTRY].tobytes())
                version = header["version"]
                if version in (1, VERSION):
                    arrays = {name: archive[name] for name in archive if name != _HEADER_ENTRY}
                    _check_digest(header, arrays)
                    yield header, arrays
                    return
        except _SIGNS_OF_DAMAGE as error:
            raise ModelError(f"{os.fspath(path)} is damaged, or was not saved by fastrl: {error}") from error
    raise ModelError(
        f"{os.fspath(path)} has format version {version}, newer than this fastrl reads ({VERSION}); upgrade fastrl"
    )


def _check_digest(header: Header, arrays: dict[str, Any]) -> None:
    """Take the digest out of the header, and compare. A file that was written by hand may have none."""
    saved = header.pop("digest", None)
    if saved is not None and saved != digest(header, arrays):
        raise ModelError("its contents were changed after it was saved")


def digest(header: Header, arrays: dict[str, Any]) -> str:
    """A hash that shows an edit. A zip file's checksums do not, since an editor renews them."""
    hashed = hashlib.sha256(json.dumps(header).encode())
    for name in sorted(arrays):
        array = np.asarray(arrays[name], order="C")
        hashed.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        hashed.update(array.data)
    return hashed.hexdigest()
