"""Files and tables to observations."""
