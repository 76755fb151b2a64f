from types import SimpleNamespace

from controller.config.settings import PoolSettings
from controller.pool.autoscaler import Autoscaler, PoolSnapshot
from controller.pool.backend import Observation


class Scene:
    """Rows and observations that a test sets by hand, on a clock that it moves."""

    def __init__(self, most_starting=100, **settings):
        self.backend = SimpleNamespace(
            revision="new", most_starting=most_starting, most_per_round=20
        )
        self.autoscaler = Autoscaler(self.backend, PoolSettings(**{"max_pods": 10} | settings))
        self.now, self.rows, self.seen = 1000.0, {}, {}

    def add(self, name, state, failure=None, **observation):
        self.rows[name] = SimpleNamespace(
            name=name,
            state=state,
            revision="new",
            failure=failure,
            created_at=self.now,
            ready_at=None if state == "starting" else self.now,
        )
        self.seen[name] = Observation(**observation)

    def decide(self, startable=0, after_s=0, draining=False):
        self.now += after_s
        snapshot = PoolSnapshot(self.now, list(self.rows.values()), startable)
        return self.autoscaler.decide(snapshot, self.seen, draining)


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
    scene.backend.revision = "fixed"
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
