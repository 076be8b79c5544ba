"""Users' tables: reading them as they are saved, writing them, and units of area."""
