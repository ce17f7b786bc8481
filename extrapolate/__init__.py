"""Synthesizes the trace of a large run from several small ones."""
