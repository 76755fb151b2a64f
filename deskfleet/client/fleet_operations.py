"""Operations on the whole fleet: its state, a restore, tokens, projects and webhooks."""

from collections.abc import Sequence

from pydantic import RootModel

from deskfleet.client.transport import Plan, Request, fetch, segment
from deskfleet.schema import api, restore_api


def fleet() -> Plan[api.Fleet]:
    """The fleet's pods, holds and rate limits, and the project's tasks and spending."""
    return fetch(api.Fleet, Request("GET", "/v1/fleet"))


def pause_fleet() -> Plan[api.Fleet]:
    """Start no more tasks, in any project."""
    return fetch(api.Fleet, Request("POST", "/v1/fleet/pause"))


def resume_fleet(*, keep_pause: bool = False, machine: str | None = None) -> Plan[api.Fleet]:
    """Lift the holds that are wider than a batch. With `keep_pause`, none that needs a person.

    With `machine`, only that one's.
    """
    query = {"keep_pause": keep_pause, "machine": machine}
    return fetch(api.Fleet, Request("POST", "/v1/fleet/resume", query=query))


def drain() -> Plan[api.Fleet]:
    """Have this controller start nothing new until the fleet is resumed, or it restarts."""
    return fetch(api.Fleet, Request("POST", "/v1/fleet/drain"))


def doubts(*, with_ended: bool = False) -> Plan[restore_api.Doubts]:
    """What may have changed since the backup. `with_ended` adds failed and cancelled tasks."""

    def page(after: int | None) -> Plan[restore_api.Doubts]:
        query = {"after": after, "limit": 1000, "ended": with_ended}
        return fetch(restore_api.Doubts, Request("GET", "/v1/restore", query=query))

    found = yield from page(None)
    while found.next is not None:
        more = yield from page(found.next)
        found.tasks += more.tasks
        found.next = more.next
    return found


def mark_done(
    batch: str, ids: Sequence[str], *, project: str = "default"
) -> Plan[restore_api.Doubts]:
    """After a restore, say that these tasks were done since the backup. They will not run."""
    done = restore_api.DoneTasks(project=project, batch=batch, ids=list(ids))
    return _post_findings(restore_api.Findings(done=[done]))


def keep_restored(
    *, tokens: Sequence[str] = (), webhooks: Sequence[int] = (), project: str = "default"
) -> Plan[restore_api.Doubts]:
    """After a restore, keep these tokens of the project, and these webhooks."""
    kept = [restore_api.KeptToken(project=project, name=name) for name in tokens]
    return _post_findings(restore_api.Findings(keep_tokens=kept, keep_webhooks=list(webhooks)))


def _post_findings(findings: restore_api.Findings) -> Plan[restore_api.Doubts]:
    return fetch(restore_api.Doubts, Request("POST", "/v1/restore/findings", findings))


def release_restored(*, run: int, revoke_rest: bool = False) -> Plan[restore_api.Released]:
    """Lift a restore's hold. `run` is the number of queued tasks, or 0 to cancel them."""
    body = restore_api.Release(run=run, revoke_rest=revoke_rest)
    return fetch(
        restore_api.Released, Request("POST", "/v1/restore/release", body, idempotent=False)
    )


def tokens() -> Plan[list[api.Token]]:
    """The tokens, without their secrets."""
    return (yield from fetch(RootModel[list[api.Token]], Request("GET", "/v1/tokens"))).root


def create_token(
    name: str, roles: Sequence[api.Role], *, project: str | None = None
) -> Plan[api.Token]:
    """Create a token. Its secret cannot be retrieved again."""
    body = api.TokenRequest(name=name, roles=list(roles), project=project)
    return fetch(api.Token, Request("POST", "/v1/tokens", body, idempotent=False))


def revoke_token(name: str, *, project: str | None = None) -> Plan[None]:
    """Revoke a token."""
    path = f"/v1/tokens/{segment(name)}"
    yield Request("DELETE", path, query={"project": project}, idempotent=False)


def projects() -> Plan[list[api.Project]]:
    """The projects and their daily budgets."""
    return (yield from fetch(RootModel[list[api.Project]], Request("GET", "/v1/projects"))).root


def set_project(name: str, *, daily_budget_usd: float | None) -> Plan[api.Project]:
    """Create a project, or change its daily budget."""
    body = api.ProjectRequest(daily_budget_usd=daily_budget_usd)
    return fetch(api.Project, Request("PUT", f"/v1/projects/{segment(name)}", body))


def webhooks() -> Plan[list[api.Webhook]]:
    """The project's webhooks, without their keys."""
    return (yield from fetch(RootModel[list[api.Webhook]], Request("GET", "/v1/webhooks"))).root


def add_webhook(url: str, events: Sequence[str] = ()) -> Plan[api.Webhook]:
    """Have events, by default all but those of holds, sent to `url`. Its key is returned once."""
    body = api.WebhookRequest.model_validate({"url": url} | ({"events": events} if events else {}))
    return fetch(api.Webhook, Request("POST", "/v1/webhooks", body, idempotent=False))


def remove_webhook(webhook_id: int) -> Plan[None]:
    """Remove a webhook."""
    yield Request("DELETE", f"/v1/webhooks/{webhook_id}", idempotent=False)
