"""Each figure is described once, as marks on panels, and drawn as SVG or by matplotlib.

The report uses the SVG, which takes milliseconds where matplotlib would take longer than the fit.
"""
