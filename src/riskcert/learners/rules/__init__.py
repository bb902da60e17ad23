"""Learners made of tests on single columns and of balls, each of which names picked rows."""
