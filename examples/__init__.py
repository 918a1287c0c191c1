"""The models and synthetic data that `crnlang new` copies."""
