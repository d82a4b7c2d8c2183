"""Functions on plain arrays of shapes."""
