"""`python -m activeimg`."""

import sys

from activeimg.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
