"""The figures of a run so far, and whether it has kept the promise."""

import os
from bisect import bisect_left
from collections import Counter
from itertools import pairwise

from benchmarks.accounts import show
from benchmarks.overnight.faults import KINDS
from benchmarks.overnight.judge import judge
from benchmarks.overnight.run import STALLED_S
from deskfleet.schema.result import Status
from tests.support.account_scenarios import Figure, at_least, exactly

_CPU_SHARES = {
    "fleet": "the controller, pods, desktops and `submit`",
    "postgres": "PostgreSQL",
    "rabbitmq": "RabbitMQ",
    "application": "the application",
    "stand-in": "the stand-in",
    "benchmark": "this benchmark",
}
_NAMED = 10


def report(site, state, run, *, has_stalled):
    """Prints it, and says whether every figure is as wanted."""
    client = site.client
    tasks = [task for batch in client.iter_batches() for task in client.iter_tasks(batch.name)]
    records = [record[:-1] for record in site.application.entered()]
    broken = judge(run.submitted_rows, records, tasks, is_finished=run.is_finished)
    done = len({record[0] for record in records})
    promise = [
        exactly("Rows done", done, state.rows) if run.is_finished else Figure("Rows done", done),
        *(exactly(name, len(keys), 0) for name, keys in broken.items()),
        exactly("In the inbox", client.fleet().inbox.total, 0),
        exactly("Files refused", len(state.refused_files), 0),
        exactly(f"Stalled for {STALLED_S // 60} minutes", has_stalled, False),
    ]
    parts = {"The promise": promise, "Faults that bit": _faults(state, run)}
    if done:
        parts["The work"] = _work(site, state, tasks, done)
        parts["What it took"] = _resources(site, state, done)

    how = "Finished" if run.is_finished else "Stopped"
    print(
        f"\n{how} with {done:,} of {state.rows:,} rows after {state.seconds / 60:.1f} minutes, in"
        f" {state.starts} start(s), on {len(os.sched_getaffinity(0))} cores. A script chose the"
        " model's actions, not Claude. Dollars are the stand-in's estimates."
    )
    for title, figures in parts.items():
        show(title, figures)
    if done >= 10:
        _show_tenths(state.samples)
    for name, keys in (broken | {"Files refused": state.refused_files}).items():
        if keys:
            print(f"\n{name}: {', '.join(keys[:_NAMED])}")
    for task in [task for task in tasks if task.reason and not task.duplicate_of][:_NAMED]:
        print(f"{task.batch} {task.id}: {task.reason}: {task.message}")
    return all(each.is_met for figures in parts.values() for each in figures)


def _faults(state, run):
    bit = Counter(run.plan[place].kind for place, has_bitten in state.faults.items() if has_bitten)
    return [
        *(at_least(k, bit[k], 1) if run.is_finished else Figure(k, bit[k]) for k in KINDS),
        Figure("Begun, and not seen to bite", len(state.faults) - bit.total()),
    ]


def _work(site, state, tasks, done):
    ran = [task for task in tasks if task.status == Status.SUCCEEDED and not task.duplicate_of]
    versions = site.client.routine(site.job["job"]).versions
    whole = sum(0 < task.replayed_steps == task.steps for task in ran)
    partly = sum(0 < task.replayed_steps < task.steps for task in ran)
    causes = sum((Counter(each.rows.hand_overs) for each in versions), Counter())
    # A row that is queued again can move to a later file's task.
    attempts = Counter(key for task in tasks for key in [task.key] * task.attempts)
    at_once = [task for task in ran if attempts[task.key] == 1]
    alone = [task.cost_usd for task in at_once if task.cost_usd and not task.replayed_steps]
    events = Counter(each.kind for each in site.application.events("sign_in", "failed", "password"))
    return [
        Figure("Files", len({task.batch for task in tasks})),
        Figure("Rows in all files", len(tasks)),
        Figure("Rows that took more than one attempt", len(ran) - len(at_once)),
        Figure("Sign-ins", events["sign_in"]),
        Figure("Passwords sent", events["password"]),
        Figure("Failed sign-ins", events["failed"]),
        Figure("Replayed with no model", f"{whole} ({whole / done:.1%})"),
        Figure("Replayed in part", f"{partly} ({partly / done:.1%})"),
        Figure("Hand-overs", ", ".join(f"{n} {cause}" for cause, n in causes.most_common())),
        Figure("Versions of the routine", versions[0].version if versions else 0),
        Figure("Simulated dollars, in the ledger", f"{sum(t.cost_usd for t in tasks):.2f}"),
        Figure("… as the stand-in billed them", f"{state.billed_usd:.2f}"),
        Figure("… by the model alone", f"{min(alone) * done:.2f}" if alone else "unknown"),
    ]


def _resources(site, state, done):
    database = site.database_bytes() - state.empty_database_bytes
    return [
        Figure("Rows an hour", round(done / state.seconds * 3600)),
        Figure("CPU seconds a row", f"{sum(state.cpu_s.values()) / done:.3f}"),
        *(
            Figure(f"… {_CPU_SHARES[n]}", f"{state.cpu_s.get(n, 0) / done:.3f}")
            for n in _CPU_SHARES
        ),
        Figure("The controller's most MB", round(max(s.controller_mb for s in state.samples))),
        Figure("Bytes a row, in PostgreSQL", database // done),
        Figure("Bytes a row, in the file store", site.file_store_bytes() // done),
    ]


def _show_tenths(samples):
    """Each tenth of the rows ends at the first sample that has them all."""
    counts = [each.rows for each in samples]
    ends = sorted({bisect_left(counts, counts[-1] * tenth / 10) for tenth in range(11)})
    print("\n| Rows | Rows an hour | CPU seconds a row | Controller's most MB |\n|" + "--:|" * 4)
    for start, end in pairwise(ends):
        first, last = samples[start], samples[end]
        rows, most = last.rows - first.rows, max(s.controller_mb for s in samples[start : end + 1])
        print(
            f"| {first.rows + 1:,} to {last.rows:,}"
            f" | {rows / (last.seconds - first.seconds) * 3600:,.0f}"
            f" | {(last.cpu_s - first.cpu_s) / rows:.2f} | {most:.0f} |"
        )
