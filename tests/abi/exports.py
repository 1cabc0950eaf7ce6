"""Usage: exports.py BUILD_FOLDER. Adds to exports.txt whatever else the libraries of that build export.

The list records what programs may already depend on, so this never takes anything out of it.
"""
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

LIST = Path(__file__).with_name("exports.txt")
HEADING = """\
# What each library exports. `make exports` adds to this list; a line is only ever removed by hand.
# A paragraph gives the spellings that each library has, and then the names that have them.
# {} is a name as it is written here, {l} is it in lower case, and {u} in upper case.
"""
# By short name: the file, and its soname if programs link to it.
LIBRARIES = {
    "standard": ("lib/libmpi_abi.so.1", "libmpi_abi.so.1"),
    "mpich": ("lib/weft/mpich/libmpi.so.12", "libmpi.so.12"),
    "openmpi": ("lib/weft/openmpi/libmpi.so.40", "libmpi.so.40"),
    "standard-fortran": ("lib/libmpifort.so.1", "libmpifort.so.1"),
    "mpich-fortran": ("lib/weft/mpich/libmpifort.so.12", "libmpifort.so.12"),
    "openmpi-fortran": ("lib/weft/openmpi/libmpi_mpifh.so.40", "libmpi_mpifh.so.40"),
    "openmpi-cxx": ("lib/weft/openmpi/libmpi_cxx.so.40", "libmpi_cxx.so.40"),
    "java": ("lib/weft/standard/libweft_java.so", None),
    "replica-preload": ("lib/weft/replica.so", None),
    "standard-redirect": ("lib/weft/redirect-standard.so", None),
    "mpich-redirect": ("lib/weft/redirect-mpich.so", None),
    "openmpi-redirect": ("lib/weft/redirect-openmpi.so", None),
}
# These come and go with the versions of gfortran and the linker.
TOOLCHAINS = re.compile(r".*_MOD___.*|_init|_fini|_end|_edata|__bss_start")
PARTS = re.compile(r"(Java_weft_Native_|WEFT_|(?:__\w+_MOD_)?(?i:p?mpi[rx]?_)|)(.+?)((?:_c)?(?:_f08\w*|_*))")


def exported(build):
    """The symbols of each library that the build has."""
    def symbols(path):
        table = subprocess.check_output(["nm", "-D", "--defined-only", path], text=True)
        return {line.split()[-1] for line in table.splitlines() if not TOOLCHAINS.fullmatch(line.split()[-1])}

    return {library: symbols(build / path) for library, (path, _) in LIBRARIES.items() if (build / path).exists()}


def parse(text):
    symbols = defaultdict(set)
    for paragraph in text.split("\n\n"):
        names = re.findall(r"^ +(\S+)$", paragraph, re.MULTILINE)
        for libraries, spellings in re.findall(r"^(\w.*): (.*)", paragraph, re.MULTILINE):
            for library in libraries.split(", "):
                symbols[library] |= {spelling.format(name, l=name.lower(), u=name.upper())
                                     for spelling in spellings.split() for name in names}
    return symbols


def split(symbol):
    """A name and a spelling that give the symbol. Fortran's symbols get the same name as their C function."""
    prefix, name, suffix = PARTS.fullmatch(symbol).groups()
    if "mpi" in prefix and name.islower():
        return name.capitalize(), prefix + "{l}" + suffix
    if "MPI" in prefix and name.isupper():
        return name.capitalize(), prefix + "{u}" + suffix
    return name, prefix + "{}" + suffix


def render(symbols):
    spellings = defaultdict(lambda: defaultdict(list))
    for library in LIBRARIES:
        for name, spelling in sorted(map(split, symbols[library])):
            spellings[name][library].append(spelling)
    paragraphs = defaultdict(str)
    for name, by_library in sorted(spellings.items()):
        alike = defaultdict(list)
        for library, own in by_library.items():
            alike[" ".join(own)].append(library)
        paragraphs["".join(f"{', '.join(libraries)}: {own}\n" for own, libraries in alike.items())] += f"    {name}\n"
    return "\n".join([HEADING, *(head + names for head, names in sorted(paragraphs.items()))])


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    symbols = parse(LIST.read_text())
    for library, present in exported(Path(sys.argv[1])).items():
        print(f"{library}: {len(present - symbols[library])} added, {len(symbols[library] - present)} missing")
        symbols[library] |= present
    LIST.write_text(render(symbols))


if __name__ == "__main__":
    main()
