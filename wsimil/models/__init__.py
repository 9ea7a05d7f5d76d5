"""Multiple-instance models, as ordinary torch modules."""
