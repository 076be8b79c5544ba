"""The floor under any reader that needs every pixel: undoing DEFLATE."""

import json
import time
from pathlib import Path

import imagecodecs
import tifffile


def decompression_seconds(catalog: Path) -> float:
    """Core-seconds that libdeflate takes on every full-resolution block of an archive."""
    seconds = 0.0
    for item in json.loads(catalog.read_text())["features"]:
        for asset in item["assets"].values():
            path = catalog.parent / asset["href"]
            with tifffile.TiffFile(path) as file:
                page = file.pages.first
                spans = list(zip(page.dataoffsets, page.databytecounts, strict=True))
                target = bytearray(page.tilelength * page.tilewidth * page.bitspersample // 8)
            content = path.read_bytes()
            blocks = [content[offset : offset + length] for offset, length in spans]
            start = time.process_time()
            for block in blocks:
                imagecodecs.deflate_decode(block, out=target)
            seconds += time.process_time() - start
    return seconds
