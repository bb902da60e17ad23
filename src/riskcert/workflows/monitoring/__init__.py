"""The parts of `riskcert.monitor`: a batch becomes `Results`, a watch makes sums of those, and a wager bets on them."""
