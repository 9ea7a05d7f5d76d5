"""The work folder and the layout of every file in it."""
