"""The compiled loops. They take checked, contiguous arrays, and never validate or print."""
