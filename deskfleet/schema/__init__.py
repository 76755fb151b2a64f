"""The types that the client, the controller and the pod share, with their validation."""
