"""Other tools' files, into the work folder."""
