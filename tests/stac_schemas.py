"""Offline validation of STAC documents against the published JSON schemas."""

import json
from functools import cache

from jsonschema import Draft7Validator
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.jsonschema import DRAFT7

CORE = {"Feature": "item", "Collection": "collection", "Catalog": "catalog"}


@cache
def registry(shared):
    # By URL, not by $id, which has a typo in the published common.json.
    folder = shared / "providers" / "schemas"
    index = json.loads((folder / "index.json").read_text())
    return Registry().with_resources(
        (url, DRAFT7.create_resource(json.loads((folder / path).read_bytes())))
        for url, path in index.items()
    )


def validate(stac_dict, shared):
    """Raise AssertionError unless it meets the core schema and that of each of its extensions."""
    kind, version = CORE[stac_dict["type"]], stac_dict["stac_version"]
    core = f"https://schemas.stacspec.org/v{version}/{kind}-spec/json-schema/{kind}.json"
    for url in (core, *stac_dict.get("stac_extensions", ())):
        validator = Draft7Validator({"$ref": url}, registry=registry(shared))
        error = best_match(validator.iter_errors(stac_dict))
        if error:
            raise AssertionError(
                f"{stac_dict['id']} fails {url} at {error.json_path}: {error.message}"
            )
