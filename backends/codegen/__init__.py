"""From expressions to source text, and from source text to compiled modules."""
