"""Models meeting imagery: training them, and judging whether they fit what they are given."""
