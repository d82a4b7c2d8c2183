"""Label maps, classifiers and scores."""
