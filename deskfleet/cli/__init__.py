"""The `deskfleet` command. Each command imports what it needs when it runs, to start quickly."""


def main() -> None:
    from deskfleet.cli.app import run_app

    run_app()
