"""Rows in any container, the kinds of their columns, the task, and digests of values."""
