"""The commands that query a catalog of results."""

from typer import Typer

app = Typer()
