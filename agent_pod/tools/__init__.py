"""The tools that the model is given, and the guards around them."""
