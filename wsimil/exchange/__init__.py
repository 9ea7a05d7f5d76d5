"""CLAM's, TRIDENT's and STAMP's files, into and out of the work folder."""
