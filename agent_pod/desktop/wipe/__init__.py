"""Removes all that a task has left in its sandbox, and proves that it has.

A `Wiper` notes how the sandbox is before its first task, and can be made only where killing and
deleting are certain to touch nothing else. `files` has the places that a task can write,
`kernel_objects` what outlives a process without being a file, and `inheritance` what a task can
change in the parent. What can be undone is undone, and any other difference ends the sandbox.
"""
