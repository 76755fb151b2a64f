"""What the controller exports at /metrics."""
