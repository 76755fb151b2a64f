from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from controller.config.pools import Pools
from controller.config.settings import PoolSettings
from controller.pool.autoscaler import Autoscaler, FleetSnapshot
from controller.pool.backend import Observation


class Scene:
    """Rows and observations that a test sets by hand, on a clock that it moves."""

    def __init__(self, most_starting=100, **settings):
        self.now, self.rows, self.seen, self.revision = 1000.0, {}, {}, "new"
        backend = SimpleNamespace(
            revision=lambda pool: self.revision, most_starting=most_starting, most_per_round=20
        )
        self.autoscaler = Autoscaler(backend, Pools.of(PoolSettings(**{"max_pods": 10} | settings)))

    def add(self, name, state, failure=None, pool="default", **observation):
        self.rows[name] = SimpleNamespace(
            name=name,
            pool=pool,
            state=state,
            revision="new",
            failure=failure,
            attempt=1 if state == "busy" else None,
            created_at=self.now,
            ready_at=None if state == "starting" else self.now,
        )
        self.seen[name] = Observation(**observation)

    def decide_all(self, after_s=0, draining=False, **startable):
        self.now += after_s
        rows, startable = list(self.rows.values()), +Counter(startable)
        warm = {row.pool for row in rows if row.state in ("idle", "busy")}
        snapshot = FleetSnapshot(self.now, rows, startable, list(startable), warm)
        return self.autoscaler.decide(snapshot, self.seen, draining)

    def decide(self, startable=0, after_s=0, draining=False):
        """With the default pool's numbers in place of those by pool."""
        actions = self.decide_all(after_s, draining, default=startable)
        start, wanted = (each.get("default", 0) for each in (actions.start, actions.wanted))
        own = replace(actions, start=start, wanted=wanted)
        return SimpleNamespace(**vars(own), problem=actions.problems.get("default"))


@pytest.mark.parametrize(
    ("busy", "startable", "min_idle", "wanted"),
    [(0, 0, 0, 0), (0, 1, 0, 1), (5, 0, 0, 5), (5, 5, 0, 10), (5, 5, 2, 12), (5, 500, 2, 20)],
)
def test_demand_is_running_plus_startable_plus_warm_up_to_the_most(
    busy, startable, min_idle, wanted
):
    scene = Scene(min_idle=min_idle, max_pods=20)
    for number in range(busy):
        scene.add(str(number), "busy")
    assert scene.decide(startable).wanted == wanted


def test_at_zero_one_task_starts_one_pod():
    assert Scene().decide(startable=1).start == 1


def test_starts_are_staggered():
    scene = Scene(most_starting=2)
    scene.add("warm", "idle")
    scene.add("cold", "starting")
    assert scene.decide(startable=8).start == 1


def test_a_pod_outlasts_a_short_dip_in_demand():
    scene = Scene(idle_s=30)
    scene.add("a", "idle")
    scene.decide(startable=1)
    assert scene.decide(after_s=29).retire == []
    assert scene.decide(after_s=2).retire == ["a"]


def test_a_pod_is_stopped_only_once_its_row_is_retired_and_then_only_once():
    scene = Scene(idle_s=0)
    scene.add("a", "idle")
    assert scene.decide().stop == []
    scene.rows["a"].state = "retired"
    assert scene.decide().stop == ["a"]
    scene.autoscaler.note_stopped("a", scene.now)
    assert scene.decide().stop == []


def test_a_pod_that_claimed_just_before_it_would_be_retired_is_protected_instead():
    scene = Scene(idle_s=0)
    scene.add("a", "idle")
    assert scene.decide().retire == ["a"]
    scene.rows["a"].state = "busy"
    actions = scene.decide()
    assert (actions.retire, actions.stop, actions.protect) == ([], [], ["a"])


def test_a_pod_between_two_tasks_serves_the_demand_and_is_not_slow_to_start_however_old():
    scene = Scene()
    scene.add("a", "busy")
    scene.decide(startable=0)
    scene.rows["a"].state = "starting"
    actions = scene.decide(startable=1, after_s=7200)
    assert (actions.start, actions.retire, actions.problem) == (0, [], None)
    assert scene.decide(startable=0, after_s=31).retire == ["a"]


def test_a_deleted_busy_pod_keeps_its_place_and_a_deleted_idle_one_is_replaced():
    scene = Scene()
    scene.add("busy", "busy", leaving=True)
    scene.add("idle", "idle", leaving=True)
    actions = scene.decide(startable=1)
    assert (actions.start, actions.retire, actions.stop, actions.forget) == (1, ["idle"], [], [])


def test_rows_without_pods_are_forgotten_and_pods_without_rows_are_stopped():
    scene = Scene()
    scene.add("vanished", "busy")
    scene.add("stray", "idle")
    scene.add("killed", "busy", ended=True, problem="status 137")
    del scene.seen["vanished"], scene.rows["stray"]
    actions = scene.decide(startable=1)
    assert (actions.forget, actions.stop) == (["vanished", "killed"], ["stray", "killed"])
    assert actions.problem is None


def test_a_pod_on_a_lost_node_gives_up_its_place_in_the_end():
    scene = Scene(max_pods=1)
    scene.add("a", "retired", leaving=True)
    scene.autoscaler.note_stopped("a", scene.now)
    assert scene.decide(startable=1).start == 0
    actions = scene.decide(startable=1, after_s=100)
    assert (actions.start, actions.forget) == (1, ["a"])


def test_a_pods_own_words_are_the_problem_until_another_gets_ready():
    scene = Scene()
    scene.add("a", "retired", failure="Install bubblewrap.", ended=True, problem="status 2")
    actions = scene.decide(startable=5)
    assert (actions.start, actions.problem) == (0, "Install bubblewrap.")
    assert scene.decide(startable=5, after_s=1).start == 1
    scene.add("b", "idle")
    actions = scene.decide(startable=5)
    assert (actions.start, actions.problem) == (4, None)


def test_a_fixed_template_is_tried_at_once():
    scene = Scene()
    scene.add("a", "starting", problem="no such image")
    assert scene.decide(startable=5).start == 0
    scene.add("b", "starting", problem="no such image")
    scene.revision = "fixed"
    actions = scene.decide(startable=5)
    assert (actions.start, actions.retire) == (5, ["a", "b"])


def test_unschedulable_pods_are_kept_for_the_node_autoscaler_and_in_time_hold_back_more():
    scene = Scene()
    scene.add("a", "starting", problem="no room", patience_s=120)
    actions = scene.decide(startable=5)
    assert (actions.start, actions.problem) == (4, "no room")
    actions = scene.decide(startable=5, after_s=121)
    assert (actions.start, actions.retire) == (0, [])


def test_a_pod_that_never_gets_ready_is_retired_with_a_reason():
    scene = Scene(start_timeout_s=60)
    scene.add("a", "starting")
    actions = scene.decide(startable=1, after_s=61)
    assert (actions.retire, actions.start) == (["a"], 0)
    assert "not ready after 60 s" in actions.problem


def test_draining_starts_nothing_and_keeps_only_the_busy():
    scene = Scene(min_idle=2)
    scene.add("busy", "busy")
    scene.add("idle", "idle")
    actions = scene.decide(startable=5, draining=True)
    assert (actions.wanted, actions.start, actions.retire) == (1, 0, ["idle"])


def test_each_pool_scales_within_its_own_limits_and_only_the_default_has_the_fleets_warm_pods():
    scene = Scene(min_idle=1, pools={"java": {"max_pods": 2}, "sap": {"min_idle": 3}, "idle": {}})
    assert scene.decide_all(java=9).start == {"java": 2, "default": 1, "sap": 3}


def test_pods_without_a_task_make_way_for_another_pools_first():
    scene = Scene(max_pods=2, min_idle=2, pools="java")
    scene.add("a", "idle")
    scene.add("b", "idle")
    assert scene.decide_all().retire == []
    actions = scene.decide_all(java=1)
    assert (actions.retire, actions.start) == (["b"], {})
    del scene.rows["b"], scene.seen["b"]
    assert scene.decide_all(java=1).start == {"java": 1}


def test_a_free_place_goes_to_the_pool_with_fewest_pods():
    scene = Scene(max_pods=3, pools="java")
    scene.add("a", "busy")
    scene.add("b", "retired")
    assert scene.decide_all(default=1, java=1).start == {"java": 1}


def test_a_pool_that_fails_is_held_with_its_reason_and_slows_no_other():
    scene = Scene(pools="java")
    scene.add("a", "starting", pool="java", problem="no such image")
    actions = scene.decide_all(default=3, java=5)
    assert (actions.start, actions.problems) == ({"default": 3}, {"java": "no such image"})
    assert actions.holds == {"java": "Pods cannot start: no such image"}
    # Its failed pod has no claim on a place. Once that has gone, it is due another try.
    assert scene.autoscaler.failing(scene.rows.values(), scene.now + 5) == {"java": False}
    assert scene.autoscaler.failing([], scene.now + 5) == {"java": True}


def test_a_removed_pool_keeps_only_its_busy_pods_and_is_then_held_by_name():
    scene = Scene()
    scene.add("busy", "busy", pool="java")
    scene.add("idle", "idle", pool="java")
    actions = scene.decide_all(java=5)
    assert (actions.start, actions.retire, actions.stop) == ({}, ["idle"], [])
    scene.rows.clear()
    assert "has no pool java" in scene.decide_all(java=5).holds["java"]
