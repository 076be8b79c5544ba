"""The map viewer of `cropcube serve`, and its tiles. Its libraries are the extra `server`."""
