"""The job file: its schema, its dates, and the sites and years that it stands for."""
