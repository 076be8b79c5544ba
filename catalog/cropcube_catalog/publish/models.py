"""The STAC item of a trained model, in the MLM extension."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from cropcube_catalog.publish.items import (
    Classes,
    Link,
    asset_of,
    item_of,
    legend_of,
    slug_of,
)
from cropcube_catalog.scenes import Json


def model_item(
    id: str,
    geometry: Json,
    start: date,
    end: date,
    weights_href: str,
    spec_href: str,
    architecture: str,
    parameters: int,
    bands: Sequence[str],
    periods: int,
    classes: Classes,
    properties: Mapping[str, Any],
    links: Sequence[Link],
) -> Json:
    """A segmentation model, with the place and time of its training data."""
    tasks = ["semantic-segmentation"]
    channels = [f"{band}_{period}" for period in range(1, periods + 1) for band in bands]
    # The extension wants an ASCII name of three characters or more that starts with a letter.
    is_plain = re.fullmatch(r"[A-Za-z][\w.\- ]+[A-Za-z0-9]", id, re.ASCII)
    fields = {
        "mlm:name": id if is_plain else f"cropcube-{slug_of(id) or 'model'}",
        "mlm:architecture": architecture,
        "mlm:tasks": tasks,
        "mlm:framework": "PyTorch",
        "mlm:total_parameters": parameters,
        "mlm:input": [
            {"name": "composite", "bands": channels, "input": _tensor("bands", len(channels))}
        ],
        "mlm:output": [
            {
                "name": "class scores",
                "description": "Channel n scores the class whose value in a map is n + 1.",
                "tasks": tasks,
                "result": _tensor("classes", len(classes)),
                "classification:classes": legend_of(classes),
            }
        ],
        "bands": [{"name": name} for name in channels],
    }
    assets = {
        "weights": {
            **asset_of(
                weights_href, "application/octet-stream", "Weights", "mlm:model", "mlm:weights"
            ),
            "mlm:artifact_type": "safetensors.torch.save_file",
            "bands": fields["bands"],
        },
        "spec": asset_of(spec_href, "application/json", "Inputs, scaling and classes", "metadata"),
    }
    return item_of(
        id, "models", geometry, start, end, {**fields, **properties}, assets,
        links=links,
        extensions=("mlm", "classification"),
    )  # fmt: skip


def _tensor(channel_axis: str, channels: int) -> Json:
    return {
        "shape": [-1, channels, -1, -1],
        "dim_order": ["batch", channel_axis, "height", "width"],
        "data_type": "float32",
    }
