"""Compares the sheet, the application's records and what the fleet says. No I/O."""

from collections import defaultdict

from deskfleet.schema.result import Status


def judge(rows, records, tasks, *, is_finished):
    """For each way to break the promise, the keys of the rows that did.

    `rows` are those that were submitted, and `records` the application's. Each is a tuple of cells,
    with the key first. `tasks` are the fleet's results, of every batch. In a run that was stopped,
    a row may still be queued if it has not acted.
    """
    wanted, entered, told = {row[0]: row for row in rows}, defaultdict(list), defaultdict(list)
    for record in records:
        entered[record[0]].append(record)
    for task in tasks:
        told[task.key].append(task)

    def has(key, test):
        return any(map(test, told[key]))

    done = {key for key in wanted if has(key, lambda t: t.status == Status.SUCCEEDED)}
    left = {key for key in wanted if has(key, _has_failed)}
    waiting = {
        key
        for key in wanted
        if told[key] and not has(key, lambda t: t.status != Status.QUEUED or t.acted)
    }
    excused = left if is_finished else left | waiting
    found = {
        "Lost": wanted.keys() - entered.keys() - excused,
        "Repeated": {key for key, own in entered.items() if len(own) > 1},
        "Wrong": {key for key, own in entered.items() if set(own) != {wanted.get(key)}},
        "Left for a person": left,
        "Said to be done, and not in the application": done - entered.keys(),
        "In the application, and not said to be done": entered.keys() - done,
        "Done in one file, and unfinished in another": {
            key for key in done if has(key, lambda t: not t.status.is_final)
        },
    }
    return {promise: sorted(keys) for promise, keys in found.items()}


def _has_failed(task):
    return task.status.is_final and task.status != Status.SUCCEEDED
