"""The likelihood of a deterministic model: rate equations, or a regression."""
