"""The command line: flags to calls, and results to the terminal."""


def main() -> None:
    from fourfold.cli.app import app

    app(prog_name="fourfold")
