"""Waits, threads, fibers, interrupts and processes. It knows nothing of flows."""
