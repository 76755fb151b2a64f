"""Work that is under every limit which counts running tasks, none of which binds."""

from tests.support import account_pods, routine_pods
from tests.support.in_process_controller import ok

POOLS = {"DESKFLEET_POOLS": '{"office": {}}'}
AMPLE = 10**6
TRIAL_ROWS = 16
"""So many replays widen a routine's trial beyond any fleet."""


async def queue_replays(fleet, count, trial_rows=TRIAL_ROWS, **job):
    """Rows of a job that has a routine, `max_running`, and an account with a kept session."""
    await account_pods.define(fleet, "ann")
    job |= {"account": "erp", "secrets": ["PW"], "max_running": AMPLE}
    rows = routine_pods.rows(range(3 + trial_rows + count))
    await routine_pods.submit(fleet, rows, job=job, max_cost_usd=AMPLE, max_running=AMPLE)
    for number in range(3):
        pod = await account_pods.start(fleet)
        if number == 0:
            await pod.sign_in("cookie")
        await routine_pods.by_model(fleet, pod.attempt)
    for _ in range(trial_rows):
        await routine_pods.replay(fleet)
    ok(await fleet.http.put("/v1/projects/default", json={"daily_budget_usd": AMPLE}))
