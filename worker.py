"""Runs a worker for the workflows in workflows/ and the activities in activities/."""

import sys

from moorage.cli import main

if __name__ == "__main__":
    main(["worker", *sys.argv[1:]], prog_name="moorage")
