"""Detection on large images, a window at a time."""
