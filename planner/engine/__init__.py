"""Scenario and price book in, lines out. No clock, database or HTTP."""
