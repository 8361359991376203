"""Whether two values, two keys or two functions are the same. It knows nothing else of flownb."""
