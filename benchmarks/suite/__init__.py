"""Every feature, through the command line and Python, small and large, beside its fastest peer."""
