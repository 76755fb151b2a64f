"""The desktop: a screen, a browser and a shell that hold no secret."""
