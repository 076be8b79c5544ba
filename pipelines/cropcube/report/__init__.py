"""What people look at: pictures of maps, and the report of a run."""
