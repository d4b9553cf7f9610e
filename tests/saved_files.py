"""Editing a saved file as a user would, with NumPy."""

import json

import numpy as np


def edit_saved(path, change=None, digest=True):
    """`change(header, arrays)` edits in place. Without its digest, the file is like those of the first release."""
    arrays = dict(np.load(path))
    header = json.loads(arrays["fastrl"].tobytes())
    if not digest:
        del header["digest"]
    if change is not None:
        change(header, arrays)
    arrays["fastrl"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(path, **arrays)
