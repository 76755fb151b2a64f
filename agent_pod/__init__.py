"""A pod: it waits warm, and runs one task after another, each on a new desktop.

Its two halves are separate processes, and the trust line lies between them:

    agent             runs beside the API key, the pod's token and the task's secrets
    desktop           runs in the sandbox, with hostile pages and the model's shell; has no key
    desktop_protocol  what the two say to each other
    screen            what both know of pixels and gestures

Neither half imports the other, and the agent checks whatever the desktop sends.
Start reading at `agent/lifecycle.py`.
"""
