"""SLInG: which of a model's candidate terms are present, and with what sign."""
