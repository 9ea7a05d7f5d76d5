"""A trained run on new slides or feature files."""
