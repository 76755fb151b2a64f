import typer

from deskfleet.standin.command_line import main

typer.run(main)
