"""Approximate Bayesian computation, for whatever can be simulated."""
