"""Models to numbers: the master equation, its LP, and the simulators."""
