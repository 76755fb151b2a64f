import pytest

from controller.pool.kubernetes.manifests import observation_of

RUNNING = {"running": {}}


def pod(agent=RUNNING, desktop=RUNNING, **status):
    containers = [{"name": "agent", "state": agent}, {"name": "desktop", "state": desktop}]
    return {"metadata": {}, "status": {"containerStatuses": containers, **status}}


def exited(code, reason="Error", **more):
    return {"terminated": {"exitCode": code, "reason": reason, **more}}


@pytest.mark.parametrize(
    ("seen", "ended", "problem"),
    [
        ({"metadata": {}}, False, None),
        (pod(agent={"waiting": {"reason": "ContainerCreating"}}), False, None),
        (pod(agent=exited(0, "Completed")), True, None),
        (
            pod(desktop={"waiting": {"reason": "ErrImagePull", "message": "not found"}}),
            False,
            "A pod's desktop container cannot start (ErrImagePull): not found",
        ),
        (
            pod(agent=exited(2), desktop=exited(2, message="noise\nNo Landlock here.\n")),
            True,
            "A pod's desktop container exited with status 2 (Error): No Landlock here.",
        ),
        (
            pod(agent=exited(137, "OOMKilled")),
            True,
            "A pod's agent container exited with status 137 (OOMKilled)",
        ),
        (
            pod(phase="Failed", reason="Evicted", message="The node was low on memory."),
            True,
            "A pod failed (Evicted): The node was low on memory.",
        ),
    ],
)
def test_a_pods_status_is_put_in_a_sentence(seen, ended, problem):
    observation = observation_of(seen)
    assert (observation.ended, observation.problem) == (ended, problem)
