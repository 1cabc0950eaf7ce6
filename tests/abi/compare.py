"""Usage: compare.py WEFT_PREFIX MPICH_PREFIX. Compares Weft's standard and MPICH headers with MPICH 5's.

A C++ compiler describes every name in a header: its mangled type, which shows each parameter, qualifier and struct
tag, and its value or layout. The descriptions must be equal.
"""
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

NAME = r"P?MPI_\w+"
FIELDS = ("MPI_SOURCE", "MPI_TAG", "MPI_ERROR")

# What MPICH's mpi.h has besides MPI 5.0: its own additions, and names that MPI 3.0 removed.
NOT_STANDARD = re.compile(r"MPI_(\w+_FMT_\w+_SPEC|T_(BIND|PVAR_CLASS|SCOPE|VERBOSITY)_INVALID"
                          r"|COMBINER_(HINDEXED|HVECTOR|STRUCT)_INTEGER|Handler_function)$")
# What Weft has and a reference lacks: the standard has or had these, or programs need them to reach Fortran.
ADDITIONS = re.compile(r"P?MPI_(P(send|recv)_init_c|Fint|F08_status|\w+_(c|f|f08)2(c|f|f08)"
                       r"|Address|Type_(extent|lb|ub|hvector|hindexed|struct)|Errhandler_(create|get|set))$")

PROBE = """
#include <cstddef>
#include <cstdio>
#include <typeinfo>
#define TYPE(label, type) printf("\\n%s %s", label, typeid(type).name());
#define VALUE(x) TYPE(#x, +(x)) printf(" = %#llx", (long long)(x));
#define LAYOUT(type) printf(" size %zu alignment %zu", sizeof(type), alignof(type));
#define FIELD(type, field) printf(" %s at %zu", #field, offsetof(type, field));
"""


def compiler(header, *arguments, source=""):
    command = ["c++", "-w", "-DMPICH_SKIP_MPICXX", "-DOMPI_SKIP_MPICXX", "-DOMPI_OMIT_MPI1_COMPAT_DECLS=0",
               f"-I{header.parent}", "-include", header, "-xc++", "-", *arguments]
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout


def names_in(header):
    """Maps each name to its kind and to the statements that describe it."""
    code = compiler(header, "-E", "-P").replace('extern "C" {', "")
    code = re.sub(r'__attribute__ *\(\(\w+(\((\s*"[^"]*")*\s*\))?\)\)', "", code)
    macros = dict(re.findall(rf"^#define ({NAME}) (.+)", compiler(header, "-E", "-dM"), re.MULTILINE))
    macros.pop("MPI_Fint", None)  # Open MPI's is a macro for int
    expansions = compiler(header, "-E", "-P", source="".join(f"@{name}\n" for name in macros)).split("@")[1:]
    names = {}
    for name, expansion in zip(macros, expansions):
        symbol = re.search(r"(MPIR|OMPI_C|ompi)_\w+", expansion)
        names[name] = "constant", f'TYPE("{name}", +{name}) printf(" = {symbol[0]}");' if symbol else f"VALUE({name})"
    for members in re.findall(r"\benum\b(?! QMPI)[^{;()]*\{(.*?)\}", code, re.DOTALL):
        names.update((name, ("constant", f"VALUE({name})")) for name in re.findall(rf"(?:^|,)\s*({NAME})", members))
    for statement in re.sub(r"\{[^{}]*\}", ";", re.sub(r"(typedef[^;{]*)\{[^{}]*\}", r"\1", code)).split(";"):
        if found := re.search(rf"\b({NAME})\s*(?:\)?\s*\(|$)", statement.strip()):
            name = found[1]
            kind = "type" if "typedef" in statement else "function" if "(" in statement else "constant"
            probe = f'TYPE("{name}", {name if kind == "type" else f"decltype({name})"})'
            if name in ("MPI_Status", "MPI_F08_status"):
                probe += f"LAYOUT({name})" + "".join(f"FIELD({name}, {field})" for field in FIELDS)
            names[name] = kind, probe
    return {name: about for name, about in names.items() if not NOT_STANDARD.match(name)}


def describe(header):
    names = names_in(header)
    with tempfile.TemporaryDirectory() as folder:
        body = "\n".join(probe for _, probe in names.values())
        compiler(header, "-o", f"{folder}/probe", source=f"{PROBE}int main() {{\n{body}\n}}")
        lines = subprocess.check_output(f"{folder}/probe", text=True).strip().splitlines()
    return {name: (names[name][0], text) for name, text in (line.split(" ", 1) for line in lines)}


def faults(ours, theirs):
    for name in sorted(ours.keys() | theirs.keys()):
        if name not in theirs:
            if not ADDITIONS.match(name):
                yield f"{name} is not in the reference"
        elif name not in ours:
            if theirs[name][0] != "function":
                yield f"{name} is missing"
        elif ours[name] != theirs[name]:
            yield f"{name} is {ours[name][1]}, but {theirs[name][1]} in the reference"


def compare(header, reference):
    ours, theirs = describe(header), describe(reference)
    print(f"{header} against {reference}")
    for kind in "constant", "type", "function":
        names = [name for name in theirs if theirs[name][0] == kind]
        print(f"  {sum(ours.get(name) == theirs[name] for name in names)} of {len(names)} {kind}s are the same")
    absent = sorted(name[4:] for name in theirs.keys() - ours.keys()
                    if theirs[name][0] == "function" and name.startswith("MPI_"))
    print(textwrap.fill(" ".join(absent) or "none", 120, initial_indent="  Not declared: ", subsequent_indent="    "))
    found = list(faults(ours, theirs))
    print(*(f"  WRONG: {fault}\n" for fault in found), sep="")
    return not found


if __name__ == "__main__":
    weft, mpich = map(Path, sys.argv[1:])
    results = [compare(weft / "include/mpi.h", mpich / "include/mpi_abi.h"),
               compare(weft / "lib/weft/mpich/include/mpi.h", mpich / "include/mpi.h")]
    sys.exit(not all(results))
