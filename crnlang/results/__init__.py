"""Fits: their summaries, verdicts, files and figures."""
