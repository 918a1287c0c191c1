"""SLInG: which of a model's candidate terms are present, and with what sign."""

from crnlang.inference.sling.method import Sling

__all__ = ["Sling"]
