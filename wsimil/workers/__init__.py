"""Other processes that do part of a command's work: on this machine, or on a dask cluster."""
