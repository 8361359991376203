"""One call of a step: how it is made, its context, and what it may return or raise."""
