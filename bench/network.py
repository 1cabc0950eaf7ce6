#!/usr/bin/env python3
"""Times messages between two test hosts on this machine, over TCP: Weft, Weft on libfabric, and the other MPI
libraries. Needs root, and what tests/cluster/cluster.py needs.

The contenders take turns, each process has a core to itself, and a figure is the best of the rounds, since
a virtual machine's cores keep changing how close they are.
"""
import argparse
import importlib
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from libraries import WEFT, Library, peers, weft

HERE = Path(__file__).resolve().parent
KIB, MIB = 1 << 10, 1 << 20
SIZES = [8, KIB, 8 * KIB, 32 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB]
ON_LIBFABRIC = f"{WEFT} on libfabric"
# Each is kept from finding that the hosts share a machine.
OVER_TCP = {
    "MPICH": ["-hosts", "host1,host2", "-genv", "UCX_TLS", "tcp,self", "-genv", "FI_PROVIDER", "tcp"],
    "Open MPI": ["--host", "host1,host2", "--bind-to", "none", "--mca", "pml", "ob1", "--mca", "btl", "tcp,self"],
}
Times = dict[str, float]  # microseconds for each message, by case


def time_library(cluster: Any, command: list[str], variables: dict[str, str]) -> Times:
    result = cluster.hosts[0].run(*command, variables=variables)
    if result.returncode:
        sys.exit(f"{' '.join(command)} has failed:\n{result.stderr}")
    return {case: float(time) for case, time in (line.split("\t") for line in result.stdout.splitlines())}


def prepare(cluster: Any, library: Library, round_trips: int, provider: str = "builtin") -> Callable[[], Times]:
    program = cluster.folder / library.name.replace(" ", "")
    subprocess.run(library.compile(HERE / "link.c", program), check=True)
    placing = OVER_TCP.get(library.name, ["--host", "host1,host2"])
    command = [*library.launcher, *placing, "-n", "2", str(cluster.folder / "bin/pinned"), str(program),
               str(round_trips), *map(str, SIZES)]
    return partial(time_library, cluster, command, {"WEFT_PROVIDER": provider})


def show(rounds: dict[str, list[Times]]) -> None:
    print(f"| Bytes | {' | '.join(rounds)} | Lead |")
    print("| ---: " * (len(rounds) + 2) + "|")
    for case in rounds[WEFT][0]:
        times = {name: min(one[case] for one in rounds[name]) for name in rounds}
        best = min((time for name, time in times.items() if name in OVER_TCP), default=times[WEFT])
        cells = [case, *(f"{time:,.1f}" for time in times.values()), f"{best / times[WEFT]:.2f}"]
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, default=HERE.parent / "build", help="Weft's build or installation")
    parser.add_argument("--provider", default="net,tcp", help="libfabric's, as WEFT_PROVIDER takes it")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--round-trips", type=int, default=500)
    parser.add_argument("--no-peers", action="store_true", help="leave out the other MPI libraries")
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    others = [] if options.no_peers else [library for library in peers() if library.name in OVER_TCP]
    sys.path.append(str(HERE.parent / "tests/cluster"))
    with importlib.import_module("cluster").Cluster(2) as cluster:
        cluster.start_sshd()
        cluster.add_command("pinned", f'[ "$(hostname)" = host1 ] && core={cores[0]} || core={cores[-1]}\n'
                                      'exec taskset -c $core "$@"')
        own = weft(options.prefix.resolve())
        contenders = {WEFT: prepare(cluster, own, options.round_trips),
                      ON_LIBFABRIC: prepare(cluster, own, options.round_trips, options.provider),
                      **{library.name: prepare(cluster, library, options.round_trips) for library in others}}
        rounds: dict[str, list[Times]] = {name: [] for name in contenders}
        for _ in range(options.rounds):
            for name, timer in contenders.items():
                rounds[name].append(timer())
    show(rounds)


if __name__ == "__main__":
    main()
