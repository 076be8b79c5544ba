"""`cropcube spectra`."""

from typer import Typer

app = Typer()
