"""Turns records of a run into a loop-folded trace."""
