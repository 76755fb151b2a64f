"""Keeps as many pods as the work needs."""
