"""The rate equations, solved for batches of parameter sets."""
