"""The life of a task in the store: submitted, claimed, leased, recorded, ended."""
