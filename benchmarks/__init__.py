"""Timings beside other tools and the hardware's limit. Run them while nothing else runs."""
