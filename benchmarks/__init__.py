"""Timings beside other tools. Run `python -m benchmarks --help`, while nothing else runs."""
