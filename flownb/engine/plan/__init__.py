"""Compiles a graph into calls, once, for all its runs."""
