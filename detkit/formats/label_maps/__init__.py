"""Images whose pixels are classes."""
