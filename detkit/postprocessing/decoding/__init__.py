"""From raw tensors to candidates."""
