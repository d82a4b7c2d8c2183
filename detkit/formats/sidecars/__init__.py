"""Files that go with labels or results: names, sizes, photos, slices, thresholds, scores."""
