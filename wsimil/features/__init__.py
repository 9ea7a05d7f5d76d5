"""From tiles to feature vectors."""
