"""The `cropcube` program, put together from its groups of commands."""

import gc
import sys
from typing import Annotated

import typer
from typer import Option

import cropcube
from cropcube.cli import areas, catalog, jobs, models, spectra, yields
from cropcube.cli.imports import import_alone

app = typer.Typer(
    help="Crop maps from satellite archives.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for _group in (jobs, models, areas, catalog):
    app.add_typer(_group.app)
app.add_typer(yields.app, name="yield")
app.add_typer(spectra.app, name="spectra")


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"cropcube {version('cropcube')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    # Importing a command's libraries makes a million objects and no garbage. Keeping the collector
    # away from them, now and at exit, saves a third of a second.
    if not {"-h", "--help"} & set(sys.argv):
        gc.disable()
        if context.invoked_subcommand in ("area", "assess", "polygons", "rotation", "sample"):
            import_alone("odc.geo")
        getattr(cropcube, str(context.invoked_subcommand), None)
        gc.freeze()
        gc.set_threshold(50_000)  # a continent's scenes are as many again
        gc.enable()
