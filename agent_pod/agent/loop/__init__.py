"""The agent loop: the driver in which the model chooses the actions.

`driver` asks for a reply and hands its calls to the pipeline, and `tool_results` answers them. A
conversation only grows, so that the prompt cache keeps working. When `restart_policy` finds it too
large or too expensive, `history` starts a new one from the `work_notes`.
"""
