"""What the operator configures.

`settings` are the environment variables. `task_resources` are what a task may name: models, secrets
and MCP servers. `rules` bundles the parts of both that the lifecycle of a task needs.
"""
