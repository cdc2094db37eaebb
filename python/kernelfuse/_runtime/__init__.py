"""Programs: making them of a trace, finding the one for a call, and running it."""
