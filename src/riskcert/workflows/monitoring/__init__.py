"""The parts of `riskcert.monitor`: what is watched, the test, how batches are told apart, and the state file."""
