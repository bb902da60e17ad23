"""What makes a certificate true: the split, the losses, the shares of δ, the pick loop and its replay."""
