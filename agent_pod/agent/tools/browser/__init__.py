"""Claude's browser toolset."""
