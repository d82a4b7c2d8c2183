"""Results as text, exports, plots and a page."""
