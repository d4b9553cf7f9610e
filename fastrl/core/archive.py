"""The container of everything that fastrl saves: a versioned .npz with a JSON header, and no pickle."""

from __future__ import annotations

import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastrl.core.errors import ModelError
from fastrl.core.files import replacing

VERSION = 1


def write_archive(path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, Any]) -> None:
    header = {"version": VERSION} | header
    text = json.dumps(header | {"digest": _digest(header, arrays)}).encode()
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, fastrl=np.frombuffer(text, np.uint8), allow_pickle=False, **arrays)


def _digest(header: dict[str, Any], arrays: dict[str, Any]) -> str:
    """It shows that a file was edited. The checksums of a zip file do not, since whatever edits it renews them."""
    digest = hashlib.sha256(json.dumps(header).encode())
    for name in sorted(arrays):
        array = np.asarray(arrays[name], order="C")
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.data)
    return digest.hexdigest()


@contextmanager
def reading_archive(path: str | os.PathLike[str]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Yield the header and the arrays. Whatever is amiss in them, there or in the block, is reported as damage."""
    with open(path, "rb") as file:
        version: Any = VERSION
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(archive["fastrl"].tobytes())
                if (version := header["version"]) == VERSION:
                    arrays = {name: archive[name] for name in archive if name != "fastrl"}
                    digest = header.pop("digest", None)  # optional in this version
                    if digest is not None and digest != _digest(header, arrays):
                        raise ModelError("its contents were changed after it was saved")
                    yield header, arrays
                    return
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            EOFError,
            OSError,
            RuntimeError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise ModelError(f"{os.fspath(path)} is damaged, or was not saved by fastrl: {error}") from error
    raise ModelError(
        f"{os.fspath(path)} has format version {version}, newer than this fastrl reads ({VERSION}); upgrade fastrl"
    )
