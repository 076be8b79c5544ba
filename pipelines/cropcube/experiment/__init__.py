"""Testing every model of a job on every site and year, beside a random forest."""
