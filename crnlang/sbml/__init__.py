"""SBML in both directions, through python-libsbml."""
