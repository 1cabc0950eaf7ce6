"""For tests of jobs that other launchers start."""
from installation import BUILD

WORKER = BUILD / "tests/boot.worker"
RANK = BUILD / "tests/launcher.rank"


def records(output):
    """The lines of NAME=VALUE words that the ranks have printed, in the order of the ranks."""
    lines = [dict(word.split("=", 1) for word in line.split()) for line in output.splitlines()]
    return sorted(lines, key=lambda line: int(line["rank"]))


def column(lines, name):
    return [int(line[name]) for line in lines]
