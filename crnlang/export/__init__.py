"""A model for other programs and for readers: LaTeX, Graphviz, HTML, and its LP as MPS."""
