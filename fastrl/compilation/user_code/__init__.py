"""Running users' plain functions and classes at compiled speed, with the meaning that they have in Python.

One `walk` copies the code, and all that it can reach, into a `snapshot`. Nothing live is looked at
again. From the snapshot come the `compiling` of the code, with the `checks` that numba lacks, and
its `interpreting`. A `rehearsal` runs a few calls both ways and compares them.

An object of a user's class goes the same way: `hooks` finds its methods, `freezing` makes one of
the `instances`, and compiled code sees that as one of the `records`, with typed `attributes` and a
`generator`. `rewriting` and `idioms` add the everyday Python that numba lacks.
"""

from fastrl.compilation.user_code.explanations import explained

__all__ = ["explained"]
