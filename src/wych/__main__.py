"""`python -m wych`."""

import sys

from wych.cli import main

if __name__ == "__main__":
    sys.exit(main())
