"""Questions that change nothing: how far the work has come, and whether this machine is ready."""
