"""`cropcube yield`."""

from typer import Typer

app = Typer()
