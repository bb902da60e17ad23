"""Finds voters and weights. No certificate rests on this folder: the bounds hold for all of them."""
