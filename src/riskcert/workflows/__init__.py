"""Jobs made of several fits or of a replay: verify, compare, sweep and reproduce."""
