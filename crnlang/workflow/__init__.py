"""The Python API: whole jobs, from paths and options to results."""
