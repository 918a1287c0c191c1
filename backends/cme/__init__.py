"""The chemical master equation on a truncated state space."""
