"""Generated scenes, and races against other libraries."""
