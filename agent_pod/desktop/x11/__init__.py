"""The X server: input through XTEST, and pixels from its framebuffer.

`gestures` checks an action whole before `input` does any of it. `capture` waits until the screen
has settled rather than for a fixed time, and `motion` tells an action's effect from a spinner.
"""
