"""Runs, times and scores implementations, and reports the results."""
