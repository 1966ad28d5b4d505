"""The clouds. Each is a folder with a `provider.py`, and a line in `registry.py`."""
