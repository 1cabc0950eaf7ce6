"""Runs workloads of prebuilt packages on Weft, on 2, 3 and 4 ranks, and checks which library they loaded."""
import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
NAMES = {"mpich": ("mpi4py", "hdf5", "petsc", "scalapack"), "openmpi": ("mpi4py", "recovery", "scalapack", "lammps")}
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
TIME_LIMIT = 60


def prepare(name, abi, packages, folder):
    """Returns the workload's command, and the launcher of the MPI library that it was built against."""
    if name == "lammps":
        return ["lmp", "-in", HERE / "with_lammps.in", "-log", "none", "-var", "ranks"], f"mpiexec.{abi}"
    if name != "scalapack":
        return [packages / "bin/python", "-m", "mpi4py", HERE / f"with_{name}.py"], packages / "bin/mpiexec"
    program = folder / name
    subprocess.run(["gfortran", "-O1", HERE / "with_scalapack.f90", "-o", program, f"-l:libscalapack-{abi}.so.2.2"],
                   check=True)
    return [program], f"mpiexec.{abi}"


def run_job(launcher, ranks, command, folder, variables=None):
    """Each rank checks its own results. Returns the seconds that the whole job took."""
    start = time.perf_counter()
    result = subprocess.run([*launcher, "-n", str(ranks), *command, str(ranks)], cwd=folder, text=True,
                            env={**os.environ, **ONE_THREAD, "MPIEXEC_TIMEOUT": str(TIME_LIMIT), **(variables or {})},
                            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    # In LAMMPS one rank speaks for all, and a rank that has died says nothing.
    verdict, times = "correct", ranks - ("ulfm" in launcher)
    if command[0] == "lmp":
        verdict, times = f"on {ranks} procs for 300 steps", 1
    if result.returncode or result.stdout.count(verdict) != times:
        sys.exit(f"{result.stdout}{command[-1]} failed on {ranks} ranks, with status {result.returncode}")
    return time.perf_counter() - start


def check(name, weft, command, library_folder):
    """The dynamic loader keeps a log for each process, which shows every library that it has set up."""
    for ranks in 2, 3, 4:
        with tempfile.TemporaryDirectory() as folder:
            run_job(weft, ranks, command, folder, {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": f"{folder}/loader"})
            loaded = [re.findall(r"calling init: (.*/libmpi\w*\.so[.\d]*)$", log.read_text(), re.MULTILINE)
                      for log in Path(folder).glob("loader.*")]
        libraries = sorted({Path(path).resolve() for paths in loaded for path in paths})
        if sum(map(bool, loaded)) != ranks or any(path.parent != library_folder for path in libraries):
            sys.exit(f"{name} on {ranks} ranks did not run on Weft alone; its processes loaded {loaded}")
        print(f"{name} is correct on {ranks} ranks, using", *libraries, flush=True)


def compare(name, launchers, command, folder, runs):
    """The launchers take turns, after a round that fills the caches."""
    rounds = [[run_job(launcher, 2, command, folder) for launcher in launchers] for _ in range(1 + runs)]
    weft, own = (f"{statistics.median(times):.3f} s ({min(times):.3f} to {max(times):.3f})"
                 for times in zip(*rounds[1:]))
    print(f"{name}: {weft} on Weft, {own} on its own MPI", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="Weft's build folder or installation")
    parser.add_argument("packages", type=Path, help="the folder that tests/apps/install prints")
    parser.add_argument("--abi", choices=NAMES, default="mpich", help="with openmpi, scripts/get-openmpi 5 prints it")
    parser.add_argument("--only", choices=sorted(set(sum(NAMES.values(), ()))))
    parser.add_argument("--compare", type=int, metavar="RUNS",
                        help="instead, time whole jobs of 2 ranks on Weft and on their own MPI")
    options = parser.parse_args()
    build = options.build.resolve()
    for name in [options.only] if options.only else NAMES[options.abi]:
        # Debian's programs for Open MPI have no RPATH, and so need no flag.
        needs_flag = options.abi == "mpich" or name not in ("scalapack", "lammps")
        weft = [build / "bin/mpiexec", *["--abi", options.abi] * needs_flag]
        weft += ["--with-ft", "ulfm"] * (name == "recovery")
        with tempfile.TemporaryDirectory() as folder:
            command, own_launcher = prepare(name, options.abi, options.packages.resolve(), Path(folder))
            if options.compare:
                compare(name, [weft, [own_launcher]], command, folder, options.compare)
            else:
                check(name, weft, command, build / "lib/weft" / options.abi)


if __name__ == "__main__":
    main()
