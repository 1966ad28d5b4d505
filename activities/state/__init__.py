"""How activities reach the state that workflows keep."""
