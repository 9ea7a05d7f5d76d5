"""A run's report, and the pages that compare runs."""
