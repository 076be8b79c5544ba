"""The manual against the product: its links, its lists, and the examples marked `offline`."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

import cropcube
from cropcube.job.document import Job

ROOT = Path(__file__).parents[1]
PAGES = {p: p.read_text("utf-8") for p in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
BLOCK = re.compile(r"^```(.*?)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
OFFLINE = re.compile(r"```\w+ offline")


def anchors(text):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_and_anchor_leads_somewhere():
    broken, linked = [], set()
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
            target = (page.parent / file).resolve() if file else page
            linked |= {target} if page.name == "README.md" else set()
            if not target.exists() or (anchor and anchor not in anchors(PAGES[target])):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
    assert set(ROOT.glob("docs/*.md")) - linked == set()


def keys_of(kind):
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            yield field.alias or name
            yield from keys_of(field.annotation)
    for part in get_args(kind):
        yield from keys_of(part)


def test_every_key_of_a_job_file_is_named():
    text = "\n".join(text for page, text in PAGES.items() if page.parent.name == "docs")
    code = [block for kind, block in BLOCK.findall(text) if kind.startswith("toml")]
    code += re.findall(r"`([^`]+)`", BLOCK.sub("", text))
    keys = set(keys_of(Job))
    assert {"gpu_share", "precision", "unset_bits", "lead_times"} <= keys
    assert keys - set(re.findall(r"(?<![\w-])\w+", " ".join(code))) == set()


def test_the_python_page_names_everything_public():
    named = set(re.findall(r"`(\w+)", PAGES[ROOT / "docs/python.md"]))
    assert {*cropcube.__all__, *cropcube.yields.__all__, *cropcube.spectra.__all__} - named == set()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return cropcube.demo(tmp_path_factory.mktemp("docs") / "runs/demo")


@pytest.mark.slow
def test_the_demo_maps_another_region_and_says_that_it_is_simulated(demo):
    assert demo.maps[0].accuracy["overall"] > 0.75
    assert demo.maps[0].hectares[0]["classes"]["corn"]["margin"] > 0
    assert demo.yields
    assert demo.picture.read_bytes().startswith(b"\x89PNG")
    for path in (demo.report, demo.catalog, *demo.catalog.parent.glob("stac/*/demo-*.json")):
        assert "SIMULATED" in path.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("page", [p.name for p, text in PAGES.items() if OFFLINE.search(text)])
def test_the_offline_examples_run(page, demo, monkeypatch):
    """In the page's order, beside `runs/demo`. A TOML block starts with its file's name."""
    monkeypatch.chdir(demo.catalog.parents[2])
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {}
    for kind, code in BLOCK.findall(PAGES[ROOT / "docs" / page]):
        if kind == "toml offline":
            Path(code.split()[1]).write_text(code, "utf-8")
        elif kind == "sh offline":
            subprocess.run(["sh", "-ec", code], check=True)
        elif kind == "python offline":
            exec(compile(code, page, "exec"), names)
    if page == "tutorial.md":
        assert names["hit"].properties["cropcube:overall_accuracy"] > 0.75
        assert all(Path(name).is_file() for name in ("areas.xlsx", "forecasts.xlsx"))
