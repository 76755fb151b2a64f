"""The agent loop: a conversation with the model, from a task to its ending."""
