"""Pure functions of their inputs and a passed-in time."""
