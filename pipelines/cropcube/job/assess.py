"""The [assess] table of a job file."""

from cropcube.job.values import Table


class AssessTable(Table):
    pass
