"""One table for each ABI: all that the generator knows of it, besides its column in constants.txt."""
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Abi:
    name: str
    title: str
    # ---- mpi.h. C++ mangles the names of structs into its symbols, so those are part of the ABI. ----
    preamble: str  # its macros, its wide integers and its statuses
    handle_type: str  # {} is Comm, Datatype and so on, and {lower} is that in lower case
    tool_struct: str  # {} is enum, cvar_handle and so on
    irregular_types: Mapping[str, str] = field(default_factory=dict)  # those that follow neither pattern
    declarations: str = ""  # of its own symbols
    exports: tuple[str, ...] = ()  # patterns for those
    has_inline_conversions: bool = False  # for c2f and f2c, in place of symbols
    # ---- Fortran ----
    fortran_status: str = ""
    fortran_constants: Mapping[str, int] = field(default_factory=dict)
    fortran_key_offset: int = 0  # what a predefined attribute's key adds to its value in C
    classic_spellings: tuple[str, ...] = ("{}_",)  # of a procedure's symbol; {upper} is its name in upper case
    f08_profiling_prefix: str = "PMPI{}_"  # {} is the X of MPIX
    f08_large_spellings: tuple[str, ...] = ("{}_c{suffix}_",)


STANDARD = Abi(
    "standard", "standard",
    preamble="""\
#define MPI_ABI_VERSION 1
#define MPI_ABI_SUBVERSION 0

typedef intptr_t MPI_Aint;
typedef int64_t MPI_Offset;
typedef int64_t MPI_Count;
typedef struct { int MPI_SOURCE, MPI_TAG, MPI_ERROR, MPI_internal[5]; } MPI_Status;
typedef struct { int MPI_SOURCE, MPI_TAG, MPI_ERROR, MPI_internal[5]; } MPI_F08_status;""",
    handle_type="struct MPI_ABI_{} *",
    tool_struct="MPI_T_{}_t",
    has_inline_conversions=True,
    fortran_status="MPI_SOURCE, MPI_TAG, MPI_ERROR, MPI_internal(5)",
    fortran_constants={"MPI_ABI_VERSION": 1, "MPI_ABI_SUBVERSION": 0})

MPICH = Abi(
    "mpich", "MPICH",
    preamble="""\
#define WEFT_MPICH_ABI 1

typedef long MPI_Aint;
typedef long long MPI_Offset;
typedef long long MPI_Count;
typedef struct MPI_Status { int count_lo, count_hi_and_cancelled, MPI_SOURCE, MPI_TAG, MPI_ERROR; } MPI_Status;
typedef struct { int count_lo, count_hi_and_cancelled, MPI_SOURCE, MPI_TAG, MPI_ERROR; } MPI_F08_status;""",
    handle_type="int ",
    tool_struct="MPIR_T_{}_s",
    irregular_types={"MPI_File": "ADIOI_FileD"},
    declarations="""\
MPI_Copy_function MPIR_Dup_fn;
extern MPI_Fint *MPI_F_STATUS_IGNORE;
extern MPI_Fint *MPI_F_STATUSES_IGNORE;
extern MPI_F08_status *MPI_F08_STATUS_IGNORE;
extern MPI_F08_status *MPI_F08_STATUSES_IGNORE;""",
    exports=("MPIR_*", "MPI_F*_IGNORE"),
    fortran_status="count_lo, count_hi_and_cancelled, MPI_SOURCE, MPI_TAG, MPI_ERROR",
    fortran_key_offset=1,
    # Its programs may come from any compiler.
    classic_spellings=("{}_", "{}", "{}__", "{upper}"),
    f08_profiling_prefix="PMPI{}R_",
    # The second is that of versions before 4.1.
    f08_large_spellings=("{}_c{suffix}_", "{}{suffix}_large_"))

ABIS = {abi.name: abi for abi in (STANDARD, MPICH)}
