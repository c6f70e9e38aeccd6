"""The command line: flags to calls, and results to the terminal."""

import atexit
import gc


def main() -> None:
    # Collecting all of Numba's objects at exit would take a tenth of a short run.
    atexit.register(gc.freeze)
    from fourfold.cli.app import app

    app(prog_name="fourfold")
