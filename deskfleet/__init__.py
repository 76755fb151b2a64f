"""Run many Claude computer-use tasks at once."""
