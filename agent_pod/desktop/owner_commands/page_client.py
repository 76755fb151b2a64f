"""`deskfleet-page` as a program. The desktop's server does the work, so this imports little.

`json` and `socket` would triple its CPU. It sends a line with each argument in hexadecimal, and
reads an answer that is marshalled.
"""

import _socket
import marshal
import sys

CANNOT_TELL = 126
"""From this status up, a check has an error and has not merely failed."""


def arguments_in(line: bytes) -> list[str]:
    """Raises ValueError."""
    *words, end = line.decode().split(",")
    if end != "\n":
        raise ValueError("The line is not whole.")
    return [bytes.fromhex(word).decode(errors="surrogateescape") for word in words]


def main(address: str, *arguments: str) -> int:
    try:
        server = _socket.socket(_socket.AF_UNIX)
        server.connect(address)
        words = (each.encode(errors="surrogateescape").hex() + "," for each in arguments)
        server.sendall("".join(words).encode() + b"\n")
        status, text, complaint = marshal.loads(b"".join(iter(lambda: server.recv(65536), b"")))
    except (OSError, ValueError, EOFError):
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
