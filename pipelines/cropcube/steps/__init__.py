"""The steps of a job. Each plans its work from the job, and skips what is already done."""
