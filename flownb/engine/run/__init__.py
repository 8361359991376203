"""How items move: through steps, round loops and into groups."""
