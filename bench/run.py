#!/usr/bin/env python3
"""Times Weft beside the other MPI libraries that are installed, in alternating rounds.

Prints median microseconds, and the lead: the best other library's time over Weft's, taken round by round.
Above 1, Weft is ahead. It finds Debian's MPICH and Open MPI, and the conda prefixes mpich5, openmpi and intel
under $MPI_PEERS (by default ~/.cache/mpi-peers).
"""
import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import libraries
import results
from libraries import WEFT, Library

HERE = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0))
PATIENCE = 60  # seconds for one job


@dataclass(frozen=True)
class Job:
    program: str
    ranks: int = 2
    arguments: tuple[str, ...] = ()
    threads: int = 1  # of each rank
    suffix: str = ""  # for the names of its cases


def jobs_for_cores(cores: int) -> list[Job]:
    """On 4 ranks, 8 and so on, and on all the cores."""
    counts = sorted({min(1 << power, cores) for power in range(2, cores.bit_length() + 1)} - {1, 2})
    return [Job(program, ranks, suffix=f"_on_{ranks}") for ranks in counts for program in ("collectives", "patterns")]


GROUPS = {
    "p2p": [Job("messages"), Job("messages", 2, ("multiple",))],
    "threads": [Job("threads", 1, threads=2), Job("threads", 2, threads=2), Job("threads", 2, ("sleepers",), 33)],
    "types": [Job("datatypes")],
    "coll": [Job("collectives")],
    "patterns": [Job("patterns")],
    "overlap": [Job("overlap")],
    "crowd": [Job("collectives", 4 * CORES, ("crowd",)), Job("patterns", 3 * CORES, ("crowd",))],
    "cores": jobs_for_cores(CORES),
    "solver": [Job("solver")],
    "rma": [Job("one_sided")],
    "files": [Job("files")],
    "start": [Job("start", 2), Job("start", 16)],
    "scaling": [Job("scaling", 2, ("queues",)), Job("scaling", 2, ("idle",)), Job("scaling", 64, ("idle",)),
                Job("scaling", 256, ("memory",))],
}
WEFT_ONLY = {"scaling"}  # it compares Weft with itself, at sizes that other libraries refuse


def output_of(command: list[str], folder: Path) -> str | None:
    """Returns None, and says why, if the command fails."""
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as child:
        try:
            output = child.communicate(timeout=PATIENCE)[0]
        except subprocess.TimeoutExpired:
            child.terminate()  # a launcher then ends its ranks, which it could not if it were killed
            print(f"not finished after {PATIENCE} s: {' '.join(command)}", file=sys.stderr)
            return None
    if child.returncode:
        print(f"failed with status {child.returncode}: {' '.join(command)}", file=sys.stderr)
    return None if child.returncode else output


class Comparison:
    def __init__(self, contenders: list[Library], folder: Path) -> None:
        self.contenders, self.folder = contenders, folder
        self.failed: set[str] = set()

    def path_of(self, library: Library, program: str) -> Path:
        return self.folder / f"{program}-{self.contenders.index(library)}"

    def compile(self, library: Library, program: str) -> bool:
        command = library.compile(HERE / f"{program}.c", self.path_of(library, program))
        return output_of(command, self.folder) is not None

    def run(self, library: Library, job: Job) -> dict[str, float]:
        command = [*library.launch(job.ranks, job.threads), str(self.path_of(library, job.program)), *job.arguments]
        began = time.perf_counter()
        output = output_of(command, self.folder)
        if output is None:
            self.failed.add(library.name)
            return {}
        if job.program == "start":
            return {f"start_{job.ranks}_ranks": (time.perf_counter() - began) * 1e6}
        lines = (line.partition("\t") for line in output.splitlines())
        return {case + job.suffix: float(value) for case, tab, value in lines if tab}

    def run_group(self, group: str, rounds: int) -> results.Times:
        entered = [library for library in self.contenders if library.name == WEFT or group not in WEFT_ONLY]
        programs = {job.program for job in GROUPS[group]}
        with ThreadPoolExecutor(CORES) as pool:
            built = list(pool.map(lambda library: all(self.compile(library, name) for name in programs), entered))
        self.failed.update(library.name for library, good in zip(entered, built) if not good)
        entered = [library for library, good in zip(entered, built) if good]
        times: results.Times = {}
        for turn in range(rounds):
            for job in GROUPS[group]:
                for library in reversed(entered) if turn % 2 else entered:
                    if library.only_spins and job.threads > 1 and job.ranks * job.threads > CORES:
                        continue
                    for case, micros in self.run(library, job).items():
                        times.setdefault(case, {}).setdefault(library.name, {})[turn] = micros
        return times


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)}; by default all")
    parser.add_argument("--prefix", type=Path, default=HERE.parent / "build", help="Weft's installation or build")
    parser.add_argument("--rounds", type=int, default=3, help="by default 3")
    parser.add_argument("--alone", action="store_true", help="run no other library")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="write the table there")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the leads there, as SVG")
    options = parser.parse_args()
    if unknown := [group for group in options.groups if group not in GROUPS]:
        parser.error(f"there is no group {unknown[0]}; the groups are {', '.join(GROUPS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not (options.prefix / "bin/mpicc").exists():
        parser.error(f"{options.prefix} has no bin/mpicc; run make, or give --prefix")
    for path in options.markdown, options.chart:
        if path and not path.parent.is_dir():
            parser.error(f"cannot write {path}, as there is no folder {path.parent}")
    return options


def main() -> None:
    options = parse_options()
    contenders = [libraries.weft(options.prefix.resolve()), *([] if options.alone else libraries.peers())]
    names = [library.name for library in contenders]
    times: results.Times = {}
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(contenders, Path(folder))
        for group in options.groups or [group for group, jobs in GROUPS.items() if jobs]:
            group_times = comparison.run_group(group, options.rounds)
            print(results.text_table(group_times, names), end="\n\n", flush=True)
            times |= group_times
    print(results.summary(times))
    if options.markdown:
        options.markdown.write_text(results.markdown_table(times, names), encoding="utf-8")
    if options.chart:
        options.chart.write_text(results.chart(times, names), encoding="utf-8")
    if comparison.failed:
        print(f"Some jobs failed with {', '.join(sorted(comparison.failed))}.", file=sys.stderr)
    sys.exit(WEFT in comparison.failed)


if __name__ == "__main__":
    main()
