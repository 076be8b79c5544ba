"""`cropcube init`: a commented job file for a real region."""

from importlib.resources import files
from pathlib import Path

from cropcube.errors import InputError
from cropcube.results.jobs import InitResult
from cropcube.store.inputs import check_folders


def init(template: str, path: str | Path | None = None) -> InitResult:
    """Write a template to `path`, or to TEMPLATE.toml here. An existing file is never replaced."""
    templates = {file.name: file for file in (files("cropcube") / "templates").iterdir()}
    name = template.strip().lower().replace("_", "-").removesuffix(".toml") + ".toml"
    if name not in templates:
        known = ", ".join(sorted(name.removesuffix(".toml") for name in templates))
        raise InputError(f"there is no template {template!r}; choose from {known}")
    target = Path(path or name).expanduser().absolute()
    check_folders(target)
    if target.is_dir():
        target /= name
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with target.open("xb") as file:
            file.write(templates[name].read_bytes())
    except FileExistsError:
        raise InputError(f"{target} already exists; name another file") from None
    return InitResult(target)
