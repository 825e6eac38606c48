"""Real usage: read it, report on it, replay it, forecast from it and fit a plan to it."""
