"""What the operator configures.

`settings` are the environment variables. `task_resources` are what a task may name: models,
secrets, `pools` and the MCP servers of `mcp_file`. Its `Rules` bundles them, and the
`session_keys`, with the settings that a task's lifecycle needs.
"""
