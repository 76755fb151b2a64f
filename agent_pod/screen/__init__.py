"""Pixels and gestures, alike for the desktop's own screen and a remote one.

`gestures` checks an action whole before any of it is done. `capture` waits until the screen has
settled rather than for a fixed time, and `motion` tells an action's effect from a spinner.
`frames` compares pixels, `png_encoder` encodes them, and `changes` says if an approval still holds.
"""
