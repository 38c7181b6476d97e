"""The `squadlab` command, with this checkout's data/ and experiments/ as its defaults."""

import sys
from pathlib import Path

from squadlab.cli import main

if __name__ == "__main__":
    sys.exit(main(root=Path(__file__).absolute().parent.parent))
