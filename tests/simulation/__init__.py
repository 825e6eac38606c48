"""A second opinion on the engine: every request is sent and priced one at a time.

It imports nothing from planner, and reads the two data files by itself. It is slow and plain.
"""
