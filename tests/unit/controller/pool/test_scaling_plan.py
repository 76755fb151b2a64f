from hypothesis import given, settings
from hypothesis import strategies as st

from controller.pool.autoscaler import Backoff, PoolPod, RecentPeak, plan
from controller.store.schema import PodState

STARTING, IDLE, BUSY, RETIRED = PodState


def fleet(*states):
    return [PoolPod(f"{state}-{index}", state, index) for index, state in enumerate(states)]


def test_a_lowered_maximum_retires_the_idle_and_spares_the_busy():
    change = plan(fleet(IDLE, BUSY, IDLE, BUSY), wanted=1, keep_spare=2, max_pods=1)
    assert (change.start, change.retire) == (0, ["idle-0", "idle-2"])


def test_the_coldest_pods_go_first():
    change = plan(fleet(STARTING, STARTING, IDLE), wanted=2, keep_spare=0, max_pods=9)
    assert change.retire == ["starting-1"]


def test_a_warm_pod_that_can_serve_any_project_is_kept_longest():
    kinds = {"cold": STARTING, "used, warming": STARTING, "used": IDLE, "new": IDLE}
    pods = [PoolPod(name, state, is_used="used" in name) for name, state in kinds.items()]
    change = plan(pods, wanted=1, keep_spare=0, max_pods=9)
    assert change.retire == ["used", "used, warming", "cold"]


def test_after_an_upgrade_idle_pods_are_replaced_and_busy_ones_finish():
    pods = [PoolPod("idle", IDLE, outdated=True), PoolPod("busy", BUSY, outdated=True)]
    change = plan(pods, wanted=2, keep_spare=1, max_pods=9)
    assert (change.start, change.retire) == (1, ["idle"])


def test_a_pod_that_is_still_leaving_holds_its_place():
    assert plan(fleet(RETIRED, BUSY), wanted=2, keep_spare=1, max_pods=2).start == 0


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(PodState), st.booleans()), max_size=12),
    *[st.integers(0, 12)] * 3,
)
def test_a_plan_never_overshoots_or_touches_a_busy_pod(kinds, demand, keep_spare, max_pods):
    pods = [PoolPod(str(i), state, i, outdated) for i, (state, outdated) in enumerate(kinds)]
    busy = [pod for pod in pods if pod.state is BUSY]
    wanted = min(len(busy) + demand, max_pods)
    limits = {"wanted": wanted, "keep_spare": keep_spare, "max_pods": max_pods}

    change = plan(pods, **limits)
    assert not {pod.name for pod in busy} & set(change.retire)
    assert change.start == 0 or len(pods) + change.start <= max_pods

    # Once the leavers have gone, one more plan reaches the goal, and the next does nothing.
    pods = [pod for pod in pods if pod.name not in change.retire and pod.state is not RETIRED]
    pods += [PoolPod(f"new-{i}", STARTING) for i in range(plan(pods, **limits).start)]
    assert wanted <= len(pods) <= max(max_pods, len(busy))
    settled = plan(pods, **limits)
    assert (settled.start, settled.retire) == (0, [])


def test_a_peak_is_remembered_for_its_window():
    peak = RecentPeak(30)
    notes = [(0, 5), (10, 3), (29, 0), (31, 0), (41, 0)]
    assert [peak.note(*note) for note in notes] == [5, 5, 5, 3, 0]


def test_pods_that_always_fail_are_tried_singly_and_ever_more_rarely():
    backoff, tries = Backoff(), []
    backoff.note_failure(0, "broken")
    for now in range(300):
        if allowed := backoff.allowed(now, 100):
            backoff.note_start(now)
            tries.append((now, allowed))
            backoff.note_failure(now, "broken")
    assert tries == [(now, 1) for now in (1, 3, 7, 15, 31, 63, 123, 183, 243)]


def test_only_a_pod_that_gets_ready_after_the_failure_ends_the_back_off():
    backoff = Backoff()
    backoff.note_failure(10, "broken")
    backoff.note_ready(9)
    assert backoff.allowed(10, 100) == 0
    backoff.note_ready(11)
    assert (backoff.allowed(11, 100), backoff.problem) == (100, None)
