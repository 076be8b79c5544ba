"""Accuracy and areas of a map."""

from cropcube.cli.tables import cell, say, show, table
from cropcube.results import Json
from cropcube.results.maps import MapResult


def headline(accuracy: Json) -> str:
    return (
        f"overall accuracy {cell(accuracy['overall'])}, kappa {cell(accuracy['kappa'])}, "
        f"on {cell(accuracy['pixels'])} pixels"
    )


def accuracy_table(accuracy: Json) -> None:
    classes = accuracy["classes"]
    rows = zip(classes.items(), accuracy["confusion"], strict=True)
    table(
        ["reference \\ map", *classes, "user's", "producer's", "F1"],
        ([name, *counts, s["users"], s["producers"], s["f1"]] for (name, s), counts in rows),
    )


@show.register
def _map(result: MapResult) -> None:
    if result.accuracy is None:
        say(f"{result.title}: accuracy is not measured: {result.note}")
        table(["class", "pixel count"], result.pixels.items())
        return
    left_out = f" ({result.training_pixels:,} training pixels left out)"
    say(f"{result.title}: {headline(result.accuracy)}{left_out if result.training_pixels else ''}")
    accuracy_table(result.accuracy)
