"""The fit loop and the runs built from it."""
