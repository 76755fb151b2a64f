"""What the agent and its desktop both need: the calls, their encoding, key names and paths.

It is loaded in the sandbox too, so it imports neither half.
"""
