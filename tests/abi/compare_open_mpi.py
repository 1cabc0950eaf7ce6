"""Usage: compare_open_mpi.py WEFT_PREFIX OPEN_MPI_PREFIX...

Compares Weft's Open MPI ABI with each installation: mpi.h, the constants of mpif.h, the libraries' symbols and the
sizes of their objects. Then it runs the Fortran tests on Weft, compiled with that installation's header and modules.
"""
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from compare import describe

PROGRAMS = Path(__file__).resolve().parents[1] / "fortran/programs"
FORTRAN_LIBRARIES = "mpi_mpifh", "mpi_usempi_ignore_tkr", "mpi_usempif08"
# The versions differ, and Open MPI's MPI_DISPLACEMENT_CURRENT is an int; mpif.h shows its value. Its
# MPI_Pready_list lacks a const, and it misspells one symbol. The rest are not in the standard.
MAY_DIFFER = {
    "mpi.h": r"MPI_(VERSION|SUBVERSION|DISPLACEMENT_CURRENT|ATTR_PREDEFINED_KEY_MAX|INFO_KEY_SESSION_PSET_SIZE)"
             r"|P?MPI_(Session_set_info|Pready_list)",
    "mpif.h": r"MPI_(SUB)?VERSION|MPI_T_ERR_\w+|OMPI_(\w+_VERSION|HAVE_MPI_EXT\w*)",
    "the libraries": r"P?MPI_Session_set_info|pmpi_ineighbor_alltoallv_init_f08_"}
# What a program can import: functions, Fortran's procedures by gfortran's names, and what the modules define.
PUBLIC = re.compile(r"P?MPIX?_[A-Z][a-z]\w*(?<!_f)(?<!_f08)|OMPI_C_\w+|MPI_F\w*_IGNORE|p?mpi_\w*[^_](?<!_f90)_"
                    r"|p?mpix_comm_\w*[^_]_|__mpi\w+_MOD_[^_]\w+")


def symbols(folder, names):
    """Maps each to its size if it is data, and otherwise to None."""
    table = subprocess.check_output(["nm", "-DS", "--defined-only", *(folder / f"lib{name}.so.40" for name in names)],
                                    text=True)
    return {name: int(size, 16) if kind in "BDR" else None
            for size, kind, name in re.findall(r"^\w+ (?:(\w{16}) )?(\w) (\w+)$", table, re.MULTILINE)}


def parameters(include):
    text = "".join(path.read_text() for path in include.glob("mpif*.h")).upper()
    return {name: int(value) + int(less or 0)
            for name, value, less in re.findall(r"^ +PARAMETER *\((\w+) *= *(-?\d+)(-1)?\)", text, re.MULTILINE)}


def count_faults(what, ours, theirs):
    names = [name for name in theirs if not re.fullmatch(MAY_DIFFER[what], name)]
    wrong = [name for name in names if ours.get(name, "missing") != theirs[name]]
    print(f"  {len(names) - len(wrong)} of {len(names)} names in {what} are the same")
    for name in wrong:
        print(f"  WRONG: {name} is {ours.get(name, 'missing')}, but {theirs[name]} in the reference")
    return len(wrong) + (not names)


def run_fortran(weft, reference):
    """The first is linked to Open MPI with an RPATH. The others make calls that some of its versions lack."""
    build = ["-w", "-DPREBUILT", "-DLARGE=4", f"-I{reference}/include", f"-I{reference}/lib"]
    link = [f"-L{reference}/lib", f"-Wl,--disable-new-dtags,-rpath,{reference}/lib", "-Wl,--allow-shlib-undefined",
            *(f"-l{name}" for name in (*FORTRAN_LIBRARIES, "mpi"))]
    to_weft = [f"-L{weft}/lib/weft/openmpi", "-lmpi_mpifh", "-lmpi"]
    for sources in ["header.F", *link], ["classic.F90", "classic.o", *to_weft], ["modern.F90", *to_weft]:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["cc", *build, "-c", PROGRAMS / "classic.c"], cwd=folder, check=True)
            subprocess.run(["gfortran", *build, "-fallow-argument-mismatch", "-ffixed-line-length-none",
                            "-ffree-line-length-none", PROGRAMS / "expect.F90", PROGRAMS / sources[0], *sources[1:]],
                           cwd=folder, check=True)
            subprocess.run([weft / "bin/mpiexec", "--abi", "openmpi", "-n", "2", "./a.out"], cwd=folder, check=True)
        print(f"  {sources[0]} passes")


def compare(weft, reference):
    own = weft / "lib/weft/openmpi"
    print(f"{own} against {reference}")
    header = describe(reference / "include/mpi.h")
    exported = symbols(reference / "lib", ["mpi", *FORTRAN_LIBRARIES])
    objects = set(re.findall(r"ompi_\w+", str(header)))
    faults = count_faults("mpi.h", describe(own / "include/mpi.h"), header)
    faults += count_faults("mpif.h", parameters(own / "include"), parameters(reference / "include"))
    faults += count_faults("the libraries", symbols(own, ["mpi", "mpi_mpifh"]),
                           {name: size for name, size in exported.items() if PUBLIC.fullmatch(name) or name in objects})
    run_fortran(weft, reference)
    return faults


if __name__ == "__main__":
    prefix, *references = (Path(word).resolve() for word in sys.argv[1:])
    sys.exit(sum(compare(prefix, folder) for folder in references) > 0)
