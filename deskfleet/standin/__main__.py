import typer

from deskfleet.standin.program import main

typer.run(main)
