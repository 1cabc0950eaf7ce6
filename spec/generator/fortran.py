"""usage: python3 -m generator.fortran ABI FOLDER

Writes mpif.h, the shims, and the parts that bindings/fortran/modules.f90 includes.
"""
from collections.abc import Iterable, Iterator
from pathlib import Path

from .__main__ import SPEC, main, write
from .abis import Abi
from .fortran_interfaces import classic_interfaces, f08_interfaces
from .fortran_model import bindings_of
from .fortran_shims import shims_source
from .header import REMOVED_COMBINERS
from .model import HANDLES, Constant
from .parse import read_chapters, read_constants

PREDEFINED_KEYS = ("MPI_TAG_UB", "MPI_HOST", "MPI_IO", "MPI_WTIME_IS_GLOBAL", "MPI_UNIVERSE_SIZE", "MPI_LASTUSEDCODE",
                   "MPI_APPNUM", "MPIX_FT", "MPI_WIN_BASE", "MPI_WIN_SIZE", "MPI_WIN_DISP_UNIT",
                   "MPI_WIN_CREATE_FLAVOR", "MPI_WIN_MODEL")
STATIC_PARTS = SPEC.parent / "bindings/fortran"


def value_of(constant: Constant) -> int:
    """As a signed 32-bit integer."""
    return (int(constant.value, 0) + 2**31) % 2**32 - 2**31


def integer_constants(constants: list[Constant], abi: Abi) -> Iterator[tuple[str, int]]:
    yield from {"MPI_VERSION": 5, "MPI_SUBVERSION": 0, "MPI_INTEGER_KIND": 4, "MPI_ADDRESS_KIND": 8,
                "MPI_OFFSET_KIND": 8, "MPI_COUNT_KIND": 8, **abi.fortran_constants}.items()
    yield from zip(REMOVED_COMBINERS, abi.removed_combiners)
    for c in (c for c in constants if c.c_type == "int" and not c.name.startswith("MPI_T_")):
        value = value_of(c)
        if c.name.startswith("MPI_F_"):
            yield c.name.replace("_F_", "_"), value + (c.name != "MPI_F_STATUS_SIZE")
        elif c.name.startswith("MPI_MAX_"):
            yield c.name, value - 1  # Fortran's strings have no terminator
        else:
            yield c.name, value + abi.fortran_key_offset * (c.name in PREDEFINED_KEYS)


def parameters(values: Iterable[tuple[str, int]], fortran_type: str = "INTEGER") -> list[str]:
    """In the form that suits both fixed and free source."""
    return [line for name, value in values
            for line in (f"      {fortran_type} {name}", f"      PARAMETER ({name}={value})")]


def handle_types(abi: Abi) -> Iterator[str]:
    yield from ("type, bind(C) :: MPI_Status", f"  integer(c_int) :: {abi.fortran_status}", "end type")
    for handle in HANDLES.values():
        yield from (f"type, bind(C) :: {handle}", "  integer(c_int) :: MPI_VAL", "end type")
        for operator, name in ("==", "eq"), ("/=", "neq"):
            yield from (f"interface operator({operator})", f"  module procedure {handle}_{name}", "end interface",
                        f"private :: {handle}_{name}")
    yield "contains"
    for handle in HANDLES.values():
        for operator, name in ("==", "eq"), ("/=", "neq"):
            yield from (f"elemental logical function {handle}_{name}(a, b)", f"  type({handle}), intent(in) :: a, b",
                        f"  {handle}_{name} = a%MPI_VAL {operator} b%MPI_VAL", "end function")


def generate(abi: Abi, folder: Path) -> None:
    constants = read_constants(SPEC, abi)
    bindings = bindings_of([f for chapter in read_chapters(SPEC) for f in chapter.functions if f.exists_in(abi)])
    handles = [c for c in constants if c.c_type in HANDLES.values()]
    integers = parameters(integer_constants(constants, abi))
    integers += parameters(((c.name, value_of(c)) for c in constants if c.c_type == "MPI_Offset"),
                           "INTEGER(KIND=MPI_OFFSET_KIND)")
    classic_handles = parameters((c.name, value_of(c)) for c in handles)
    static = {path.stem: path.read_text(encoding="utf-8") for path in STATIC_PARTS.glob("*.inc")}
    commons = [line for block, names in abi.fortran_commons.items()
               for line in (f"      COMMON /{block}/ {names}", f"      SAVE /{block}/")]
    header = [f"! MPI 5.0 on the {abi.title} ABI, as Weft provides it.", static["integer_size"], *integers,
              *classic_handles, static["classic"], *commons, static["functions"]]
    parts: dict[str, Iterable[str]] = {
        "mpif.h": [*header, static["real_size"]],
        "sized-reals/mpif.h": header,
        "commons.inc": commons,
        "integers.inc": integers,
        "classic_handles.inc": classic_handles,
        "classic_interfaces.inc": classic_interfaces(bindings),
        "f08_types.inc": handle_types(abi),
        "f08_handles.inc": (f"type({c.c_type}), parameter :: {c.name} = {c.c_type}({value_of(c)})"
                            for c in handles),
        "f08_interfaces.inc": f08_interfaces(bindings, abi),
    }
    for name, lines in parts.items():
        write(folder / name, "\n".join(lines).rstrip() + "\n")
    write(folder / "shims.c", shims_source(bindings, abi))


if __name__ == "__main__":
    main(generate)
