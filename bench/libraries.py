"""Finds the installed MPI libraries, and knows how to compile and launch with each."""
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

WEFT = "Weft"
Tools = tuple[list[str], list[str], list[str]]  # the compiler, the launcher and the options for linking


@dataclass(frozen=True)
class Library:
    """The other libraries get the options that suit the situation. Weft gets none."""
    name: str
    compiler: list[str]
    launcher: list[str]
    linking: list[str] = field(default_factory=list)
    if_roomy: list[str] = field(default_factory=list)  # options for a job with a core for each rank
    if_crowded: list[str] = field(default_factory=list)
    if_threaded: list[str] = field(default_factory=list)  # a rank's threads must not be bound to one core
    only_spins: bool = False  # so threads that outnumber the cores would take it minutes

    def compile(self, source: Path, program: Path) -> list[str]:
        return [*self.compiler, "-O3", "-w", "-pthread", str(source), "-o", str(program), *self.linking, "-lm"]

    def launch(self, ranks: int, threads: int = 1) -> list[str]:
        crowded = ranks > len(os.sched_getaffinity(0))
        options = self.if_crowded if crowded else self.if_threaded if threads > 1 else self.if_roomy
        return [*self.launcher, *options, "-n", str(ranks)]


def weft(prefix: Path) -> Library:
    return Library(WEFT, [str(prefix / "bin/mpicc")], [str(prefix / "bin/mpiexec")])


def from_conda(prefix: Path, headers: Path) -> Tools:
    """conda's own wrappers would need conda's compiler."""
    return (["cc", f"-I{headers}/include"], [f"{prefix}/bin/mpiexec"],
            [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"])


def from_debian(suffix: str) -> Tools:
    return [f"mpicc.{suffix}"], [f"mpiexec.{suffix}"], []


def first_installed(*choices: Tools) -> Tools | None:
    return next((choice for choice in choices if shutil.which(choice[0][0]) and shutil.which(choice[1][0])), None)


def peers() -> list[Library]:
    root = Path(os.environ.get("MPI_PEERS", Path.home() / ".cache/mpi-peers"))
    mpich, open_mpi, intel = root / "mpich5", root / "openmpi", root / "intel"
    found = []
    if tools := first_installed(from_debian("mpich"), from_conda(mpich, mpich)):
        found.append(Library("MPICH", *tools, if_roomy=["-bind-to", "core"], only_spins=True))
    if tools := first_installed(from_conda(open_mpi, open_mpi), from_debian("openmpi")):
        compiler, launcher, linking = tools
        found.append(Library("Open MPI", compiler, [*launcher, "--allow-run-as-root"], linking,
                             if_crowded=["--oversubscribe"], if_threaded=["--bind-to", "none"]))
    # Intel MPI's run-time package has no headers, but it shares MPICH's ABI.
    headers = next((prefix for prefix in (intel, mpich) if (prefix / "include/mpi.h").exists()), None)
    if headers and (tools := first_installed(from_conda(intel, headers))):
        compiler, launcher, linking = tools
        settings = [f"I_MPI_ROOT={intel}", "I_MPI_FABRICS=shm", f"PATH={intel}/bin:{os.environ['PATH']}"]
        found.append(Library("Intel MPI", compiler, ["env", *settings, *launcher], linking,
                             if_threaded=["-genv", "I_MPI_PIN", "0"]))
    return found
