"""A pod: starts a desktop, waits warm, runs one task and exits."""
