"""Approximate Bayesian computation, for whatever can be simulated."""

from crnlang.inference.abc.method import Abc

__all__ = ["Abc"]
