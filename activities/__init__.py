"""All that touches a cloud. Each top-level module defines its own activities."""
