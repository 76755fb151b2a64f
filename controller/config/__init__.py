"""What the operator configures.

`settings` are the environment variables. `task_resources` are what a task may name: models, secrets
and MCP servers. Its `Rules` bundles them with the settings that a task's lifecycle needs.
"""
