"""What a quality layer says of a pixel."""

NO_DATA, NOT_CLEAR, CLEAR = 0, 1, 2
