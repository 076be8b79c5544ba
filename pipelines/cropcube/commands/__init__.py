"""One module for each command. `cropcube` exports their functions."""
