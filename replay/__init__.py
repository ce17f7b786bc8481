"""Replays a trace on a model of a network."""
