"""The options of a step. Each takes a call and returns a call, and none sees the run."""
