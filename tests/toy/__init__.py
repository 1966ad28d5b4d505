"""A toy cloud, to show what adding one takes. Its machines are files in the folder `TOY_CLOUD`."""
