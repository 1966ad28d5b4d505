"""The script of the GitHub Action in action.yml."""
