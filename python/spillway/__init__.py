"""Sparse linear layers, in `spillway.torch` and `spillway.sparse`, and a Halide directive, in `spillway.halide`."""

from ._sparse import Error

__all__ = ["Error"]
