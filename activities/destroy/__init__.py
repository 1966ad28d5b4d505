"""The one gate that every delete, shrink and prune passes."""
