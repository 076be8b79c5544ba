"""What every command shares: `--json`, and the way its result is printed."""

import json
from dataclasses import asdict
from importlib import import_module
from typing import Annotated, Any

from typer import Option

Json = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]
Encoding = Annotated[str, Option(help="The encoding of text tables, such as gbk.")]
CLASSES = "cdl-corn-soy, cdl-corn-soy-rice, binary, or your own: corn=1,wheat=22+23+24,other="


def emit(result: Any, as_json: bool, tables: str) -> None:
    """Print a dataclass as JSON, or as the module `cli.tables.<tables>` shows it."""
    if as_json:
        print(json.dumps(asdict(result), indent=1, default=str))
    else:
        from cropcube.cli.tables import show

        import_module(f"cropcube.cli.tables.{tables}")
        show(result)
