import typer

from deskfleet.standin.program import standin

typer.run(standin)
