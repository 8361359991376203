"""What a step is: a function or a component, with its arguments and options."""
