#!/usr/bin/env python3
"""Times ping-pong between two test hosts on this machine: Weft, fi_pingpong on the same provider, and the other MPI
libraries over TCP. Needs root, libfabric-bin, and what tests/cluster/cluster.py needs.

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
SIZES = [1, 64, KIB, 4 * KIB, 16 * KIB, 32 * KIB, 64 * KIB, 128 * KIB, 256 * KIB, 512 * KIB, MIB, 4 * MIB]
BARE = "fi_pingpong"
CONTROL_PORT = 47592
# Each is kept from finding that the hosts share a machine.
OVER_TCP = {
    "MPICH": ["-hosts", "host1,host2", "-genv", "UCX_TLS", "tcp,self", "-genv", "FI_PROVIDER", "tcp"],
    "Open MPI": ["--host", "host1,host2", "--bind-to", "none", "--mca", "pml", "ob1", "--mca", "btl", "tcp,self"],
}
Times = dict[int, float]  # microseconds one way, by bytes


def time_bare(cluster: Any, provider: str, round_trips: int) -> Times:
    client, server = cluster.hosts
    command = ["pinned", BARE, "-p", provider, "-e", "rdm", "-d", "eth0", "-I", round_trips, "-S", "all"]
    serving = server.start(*command)
    server.await_port(CONTROL_PORT)
    result = client.run(*command, server.address)
    serving.communicate()
    result.check_returncode()
    rows = [line.split() for line in result.stdout.splitlines()[1:]]
    units = {"k": KIB, "m": MIB}
    return {int(float(row[0].rstrip("km")) * units.get(row[0][-1], 1)): float(row[6]) for row in rows}


def time_library(cluster: Any, command: list[str], variables: dict[str, str]) -> Times:
    result = cluster.hosts[0].run(*command, variables=variables)
    if result.returncode:
        sys.exit(f"{' '.join(command)} has failed:\n{result.stderr}")
    return {int(size): float(time) for size, time in map(str.split, result.stdout.splitlines())}


def prepare(cluster: Any, library: Library, options: argparse.Namespace) -> Callable[[], Times]:
    program = cluster.folder / library.name.replace(" ", "")
    subprocess.run(library.compile(HERE / "link.c", program), check=True)
    placing = OVER_TCP.get(library.name, ["--host", "host1,host2"])
    command = [*library.launcher, *placing, "-n", "2", str(cluster.folder / "bin/pinned"), str(program),
               str(options.round_trips), *map(str, SIZES)]
    return partial(time_library, cluster, command, {"WEFT_PROVIDER": options.provider})


def show(rounds: dict[str, list[Times]]) -> None:
    print(f"| Bytes | {' | '.join(f'{name}, µs' for name in rounds)} | {WEFT} / {BARE} | {WEFT}, MB/s |")
    print("| ---: " * (len(rounds) + 3) + "|")
    for size in SIZES:
        times = {name: min(one[size] for one in rounds[name]) for name in rounds}
        cells = [f"{size:,}", *(f"{time:,.1f}" for time in times.values()), f"{times[WEFT] / times[BARE]:.2f}",
                 f"{size / times[WEFT]:,.0f}"]
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, default=HERE.parent / "build", help="Weft's build or installation")
    parser.add_argument("--provider", default="net", help="for Weft and fi_pingpong; libfabric 1.18 calls net tcp")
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
        contenders = {library.name: prepare(cluster, library, options)
                      for library in [weft(options.prefix.resolve()), *others]}
        contenders[BARE] = partial(time_bare, cluster, options.provider, options.round_trips)
        rounds: dict[str, list[Times]] = {name: [] for name in contenders}
        for _ in range(options.rounds):
            for name, timer in contenders.items():
                rounds[name].append(timer())
    show(rounds)


if __name__ == "__main__":
    main()
