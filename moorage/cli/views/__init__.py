"""Pure functions from reports and plans to what people read."""
