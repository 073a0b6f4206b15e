"""Every method, through every interface, on shapes that nothing was tuned to."""
