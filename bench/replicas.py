#!/usr/bin/env python3
"""Times the solver with --replicas 2 against two independent copies of the job that run at once.

The two alternate. A time is from the start until all processes have ended, and the ratio is taken round by round.
"""
import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent


def time_together(*commands: list[str]) -> float:
    start = time.perf_counter()
    jobs = [subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) for command in commands]
    if any([job.wait() for job in jobs]):
        sys.exit(f"failed: {' '.join(commands[0])}")
    return time.perf_counter() - start


def describe(values: list[float]) -> str:
    return f"{statistics.median(values):.3f} ({min(values):.3f} to {max(values):.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, default=HERE.parent / "build", help="where Weft is built or installed")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--checkpoints", action="store_true", help="each rank saves its state every hundred steps")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        solver = f"{folder}/solver"
        subprocess.run([options.prefix / "bin/mpicc", "-O3", "-o", solver, HERE / "solver.c", "-lm"], check=True)
        mpiexec, job = str(options.prefix / "bin/mpiexec"), ["-n", str(options.ranks), solver]
        first, second = ([*job, tempfile.mkdtemp(dir=folder)] if options.checkpoints else job for _ in range(2))
        rounds = [(time_together([mpiexec, *first], [mpiexec, *second]),
                   time_together([mpiexec, "--replicas", "2", *first]))
                  for _ in range(options.rounds)]
    print("two copies, s  ", describe([copies for copies, _ in rounds]))
    print("--replicas 2, s", describe([replicated for _, replicated in rounds]))
    print("ratio          ", describe([replicated / copies for copies, replicated in rounds]))


if __name__ == "__main__":
    main()
