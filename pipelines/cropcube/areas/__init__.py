"""Areas of a map: counting its pixels, sampling it, and estimating from the sample."""
