"""`python -m fusion_explorer.bench`, the same as `fusion-explorer bench`."""

import argparse
import sys

from .command import add_arguments, run

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m fusion_explorer.bench")
    add_arguments(parser)
    sys.exit(run(parser.parse_args()))
