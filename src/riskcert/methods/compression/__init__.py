"""Compression sets with messages: what a message means, and what it costs."""
