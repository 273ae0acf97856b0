"""How an objective is minimised. Start at `default`, which chooses the method for a problem."""
