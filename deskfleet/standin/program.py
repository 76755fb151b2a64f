"""The stand-in as a program."""

import sys
from typing import Annotated

import typer

from deskfleet.standin.hosting import stop_on_signal
from deskfleet.standin.policies import Policy, look_only
from deskfleet.standin.server import StandIn

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 is any.")]
Latency = Annotated[float, typer.Option(min=0, help="Seconds that each reply takes.")]


def serve(policy: Policy, host: str, port: int, latency_s: float) -> None:
    """Print the variables that point a fleet here, and serve until a signal comes."""
    stop = stop_on_signal()
    stand_in = StandIn(
        policy,
        host=host,
        port=port,
        latency_s=latency_s,
        api_key="",
        keep_requests=10_000,
        keep_bodies=False,
    )
    try:
        with stand_in:
            print(
                "export", *(f"{name}={value}" for name, value in stand_in.env.items()), flush=True
            )
            print("This is a stand-in, not Claude. Nothing is charged.", file=sys.stderr)
            stop.wait()
    except OSError as error:
        print(f"Cannot listen on {host}:{port}: {error.strerror}.", file=sys.stderr)
        raise typer.Exit(2) from None


def standin(host: Host = "127.0.0.1", port: Port = 8787, latency_s: Latency = 0) -> None:
    """Serve a free stand-in for the model, which looks at each task's screen and does no more."""
    serve(look_only, host, port, latency_s)
