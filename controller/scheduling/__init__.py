"""Whether a queued task may start, and which starts next.

`admission` chooses tasks for the dispatcher and the pool, and checks each again at its claim. It
admits none that would only wait for the rate limits, or run out of money half-way. `holds` are the
reasons why a batch, a project or the fleet starts nothing, in words for its owner.

Nothing here stops a running task, and nothing costs more for a longer queue.
"""
