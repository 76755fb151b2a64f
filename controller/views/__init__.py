"""Reads the store into the types of the public API."""
