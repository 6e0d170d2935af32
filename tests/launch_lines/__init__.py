"""Measures how many of the launch lines in a folder of job scripts the dialects accept. See README.md."""
