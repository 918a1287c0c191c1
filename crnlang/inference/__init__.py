"""Samplers, and the methods that plug into them."""
