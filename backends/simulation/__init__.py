"""Simulating batches of cells: the Gillespie and Langevin engines, and the choice of engine."""
