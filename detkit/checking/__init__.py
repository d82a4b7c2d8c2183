"""Faults in a data set that need no model to be found."""
