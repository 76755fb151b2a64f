"""The commands for who may use a fleet and whom it tells: tokens, projects and webhooks."""

from typing import Annotated

from typer import Argument, Option, Typer

from deskfleet.cli.commands.options import AsJson, FromDatabase, FromDir, choice
from deskfleet.cli.connection import connect, look
from deskfleet.cli.output.terminal import dollars, say, show, show_json, show_table

tokens = Typer(no_args_is_help=True, help="Make, list and revoke tokens.")
projects = Typer(no_args_is_help=True, help="Make projects, and set their daily budgets.")
webhooks = Typer(no_args_is_help=True, help="Have the fleet call your server.")

Name = Annotated[str, Argument(help="Its name.")]
Project = Annotated[str | None, Option(metavar="NAME", help="By default, your own token's.")]


@tokens.command("list")
def list_tokens(
    as_json: AsJson = False, data_dir: FromDir = None, database: FromDatabase = None
) -> None:
    """List the tokens."""
    with look(data_dir, database) as client:
        found = client.tokens()
    rows = ([t.name, t.project, ", ".join(t.roles), f"{t.created_at:%Y-%m-%d}"] for t in found)
    show_json(found) if as_json else show_table(["Token", "Project", "Roles", "Created"], rows)


@tokens.command("create")
def create_token(
    name: Name,
    role: Annotated[
        list[str], Option(metavar="NAME", help="read, submit, approve or admin; repeat it.")
    ],
    project: Project = None,
    data_dir: FromDir = None,
    database: FromDatabase = None,
) -> None:
    """Make a token, and print it this once."""
    from deskfleet.schema.api import Role

    roles = [choice(Role, text) for text in role]
    with connect(data_dir, database) as client:
        token = client.create_token(name, roles, project=project)
    say(f"Token {token.name}, of project {token.project}. It is shown only this once:")
    show(token.secret or "")


@tokens.command("revoke")
def revoke_token(
    name: Name, project: Project = None, data_dir: FromDir = None, database: FromDatabase = None
) -> None:
    """Make a token useless."""
    with connect(data_dir, database) as client:
        client.revoke_token(name, project=project)
    show(f"Revoked {name}.")


@projects.command("list")
def list_projects(
    as_json: AsJson = False, data_dir: FromDir = None, database: FromDatabase = None
) -> None:
    """List the projects."""
    with look(data_dir, database) as client:
        found = client.projects()
    rows = ([project.name, _budget_words(project.daily_budget_usd)] for project in found)
    show_json(found) if as_json else show_table(["Project", "Daily budget"], rows)


@projects.command("set")
def set_project(
    name: Name,
    daily_budget_usd: Annotated[str, Option(metavar="X", help="Dollars a day, or `none`.")],
    data_dir: FromDir = None,
    database: FromDatabase = None,
) -> None:
    """Make a project, or change its daily budget."""
    from deskfleet.schema.api import ProjectRequest

    text = None if daily_budget_usd == "none" else daily_budget_usd
    budget = ProjectRequest.model_validate({"daily_budget_usd": text}).daily_budget_usd
    with connect(data_dir, database) as client:
        project = client.set_project(name, daily_budget_usd=budget)
    show(f"The daily budget of {project.name} is {_budget_words(project.daily_budget_usd)}.")


def _budget_words(amount: float | None) -> str:
    return "unlimited" if amount is None else dollars(amount)


@webhooks.command("list")
def list_webhooks(
    as_json: AsJson = False, data_dir: FromDir = None, database: FromDatabase = None
) -> None:
    """List the webhooks."""
    with look(data_dir, database) as client:
        found = client.webhooks()
    rows = ([str(webhook.id), webhook.url, ", ".join(webhook.events)] for webhook in found)
    show_json(found) if as_json else show_table(["Id", "URL", "Events"], rows)


@webhooks.command("add")
def add_webhook(
    url: Annotated[str, Argument(help="Where to POST each event.")],
    event: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="task.finished, batch.finished or approval.waiting."),
    ] = None,
    data_dir: FromDir = None,
    database: FromDatabase = None,
) -> None:
    """Add a webhook, and print its signing key this once."""
    with connect(data_dir, database) as client:
        webhook = client.add_webhook(url, event or ())
    say(f"Webhook {webhook.id}. Its signing key is shown only this once:")
    show(webhook.secret or "")


@webhooks.command("remove")
def remove_webhook(
    webhook: Annotated[int, Argument(metavar="ID", help="As `list` gives it.")],
    data_dir: FromDir = None,
    database: FromDatabase = None,
) -> None:
    """Send nothing more to a webhook."""
    with connect(data_dir, database) as client:
        client.remove_webhook(webhook)
    show(f"Removed webhook {webhook}.")
