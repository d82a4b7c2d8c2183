"""Ground truth and detections that are not in a file. No module imports the library it reads."""
