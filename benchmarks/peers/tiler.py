"""A tile server at its leanest: rio-tiler under FastAPI, as in TiTiler but with no options."""

import json
import socket
import sys

import uvicorn
from fastapi import FastAPI, Response
from rio_tiler.io import Reader

app = FastAPI()
COLOURS = {1: (255, 211, 0, 255), 2: (38, 112, 0, 255), 3: (200, 200, 200, 255)}


@app.get("/{z}/{x}/{y}.png")
def tile(z: int, x: int, y: int) -> Response:
    with Reader(sys.argv[1]) as reader:
        image = reader.tile(x, y, z, tilesize=256)
    return Response(image.render(colormap=COLOURS, zlevel=1), media_type="image/png")


if __name__ == "__main__":
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    print(json.dumps({"url": f"http://127.0.0.1:{listener.getsockname()[1]}/"}), flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
