"""UDS over ISO-TP: how a tester reads the board's state and uploads a bundle."""
