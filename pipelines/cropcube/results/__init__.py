"""What the commands return. `dataclasses.asdict` of each is what `--json` prints."""

from typing import Any

Json = dict[str, Any]
