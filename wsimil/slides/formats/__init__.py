"""The decoders of slide files. They run in a process of their own: see `server.py`."""
