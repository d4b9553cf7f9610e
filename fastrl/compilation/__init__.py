"""How fastrl's kernels and users' code are compiled.

jit               the decorators, and the options that kernels are compiled with
cache, sources    machine code on disk, and the source files that it is valid for
intrinsics        machine instructions that numba does not offer
numba_internals   every use of numba that its public interface does not cover
user_code         users' plain functions and classes
"""
