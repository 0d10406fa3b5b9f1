"""What puts eyesup on a board. It is run from a checkout, and is no part of the wheel."""
