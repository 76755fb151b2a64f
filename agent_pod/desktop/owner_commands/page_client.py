"""`deskfleet-page` as a program. The desktop's server does the work, so this imports little."""

import json
import socket
import sys

CANNOT_TELL = 126
"""From this status up, a check has an error and has not merely failed."""


def main(address: str, *arguments: str) -> int:
    try:
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(address)
            server.sendall(json.dumps(arguments).encode() + b"\n")
            status, text, complaint = json.load(server.makefile("rb"))
    except (OSError, ValueError):
        status, text, complaint = CANNOT_TELL, "", "the command that it belongs to has ended."
    if complaint:
        print(f"deskfleet-page: {complaint}", file=sys.stderr)
    # `grep -q` leaves at its first match, and that is no failure, even in a script with pipefail.
    try:
        with open(
            sys.stdout.fileno(), "w", encoding="utf-8", errors="replace", closefd=False
        ) as out:
            out.write(text)
    except BrokenPipeError:
        pass
    return int(status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
