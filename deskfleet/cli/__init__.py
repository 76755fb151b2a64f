"""The `deskfleet` command.

From the top layer down:

- `app`: the table of commands, and the entry point.
- `commands/`: one function for each command. It parses options, calls the client and prints.
- `batch/`: what `run`, `submit` and `demo` share, from loading a file to following its batch.
- `connection`: finds the fleet that a command is meant for.
- `local/`: the data folder, and a controller started on this machine.
- `output/`: everything that is printed, or saved for a person to look at.
- `errors`: which errors are printed as a message, with exit status 2.

Commands reach a fleet only through `deskfleet.client`. Even a stopped fleet's store is read by
starting a controller on it, so this package never imports the controller.

`--help` must start quickly, so nothing that `app` imports may load pydantic, an HTTP client or a
parser. Each command imports those when it runs.
"""

import atexit
import gc


def main() -> None:
    # Or the collector would walk every module that the command has loaded, only to exit.
    atexit.register(gc.freeze)
    from deskfleet.cli.app import run_app

    run_app()
