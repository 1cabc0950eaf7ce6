"""One table for each ABI: all that the generator knows of it, besides its column in constants.txt."""
from collections.abc import Mapping
from dataclasses import dataclass, field

MPICH_COMMONS = {"MPIPRIV1": "MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE",
                 "MPIPRIV2": "MPI_STATUSES_IGNORE, MPI_ERRCODES_IGNORE", "MPIPRIVC": "MPI_ARGVS_NULL, MPI_ARGV_NULL",
                 "MPIFCMB5": "MPI_UNWEIGHTED", "MPIFCMB9": "MPI_WEIGHTS_EMPTY"}
SENTINELS = ("BOTTOM", "IN_PLACE", "STATUS_IGNORE", "STATUSES_IGNORE", "ERRCODES_IGNORE", "ARGVS_NULL", "ARGV_NULL",
             "UNWEIGHTED", "WEIGHTS_EMPTY")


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
    has_mpix_persistent_names: bool = False  # MPIX_Bcast_init and the like, from before MPI 4.0
    removed_combiners: tuple[int, int, int] = (5, 8, 11)
    object_bytes: Mapping[str, int] = field(default_factory=dict)  # by kind, where handles are addresses
    # ---- Fortran ----
    fortran_status: str = ""
    fortran_commons: Mapping[str, str] = field(default_factory=MPICH_COMMONS.copy)  # the sentinels in each block
    fortran_constants: Mapping[str, int] = field(default_factory=dict)
    fortran_key_offset: int = 0  # what a predefined attribute's key adds to its value in C
    classic_spellings: tuple[str, ...] = ("{}_",)  # of a procedure's symbol; {upper} is its name in upper case
    f08_profiling_prefix: str = "PMPI{}_"  # {} is the X of MPIX
    f08_large_spellings: tuple[str, ...] = ("{}_c{suffix}_",)
    has_plain_f08_buffers: bool = False  # its own mpi_f08 passes a buffer as an address, to a name without "ts"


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

OPENMPI = Abi(
    "openmpi", "Open MPI",
    preamble="""\
#define WEFT_OPENMPI_ABI 1

typedef long MPI_Aint;
typedef long long MPI_Offset;
typedef long long MPI_Count;
typedef struct ompi_status_public_t {
    int MPI_SOURCE, MPI_TAG, MPI_ERROR, _cancelled;
    unsigned long _ucount;
} MPI_Status;
typedef struct ompi_f08_status_public_t { int MPI_SOURCE, MPI_TAG, MPI_ERROR, internal[3]; } MPI_F08_status;""",
    handle_type="struct ompi_{lower}_t *",
    tool_struct="mca_base_{}_t",
    irregular_types={"MPI_Comm": "ompi_communicator_t", "MPI_Session": "ompi_instance_t",
                     "MPI_T_enum": "mca_base_var_enum_t", "MPI_T_cvar_handle": "ompi_mpit_cvar_handle_t"},
    declarations="""\
extern MPI_Fint *MPI_F_STATUS_IGNORE;
extern MPI_Fint *MPI_F_STATUSES_IGNORE;
extern MPI_Fint *MPI_F08_STATUS_IGNORE;
extern MPI_Fint *MPI_F08_STATUSES_IGNORE;
void ompi_op_set_cxx_callback(MPI_Op handle, MPI_User_function *function);""",
    exports=("ompi_*", "OMPI_C_*", "MPI_F*_IGNORE", "mpi_fortran_*", "MPIX_*_init", "PMPIX_*_init"),
    has_mpix_persistent_names=True,
    removed_combiners=(4, 7, 10),
    object_bytes={"comm": 512, "type": 512, "group": 256, "op": 2048, "info": 256, "errhandler": 1024, "request": 256,
                  "message": 256, "win": 512, "file": 1536, "session": 512},
    fortran_status="MPI_SOURCE, MPI_TAG, MPI_ERROR, internal(3)",
    fortran_commons={f"MPI_FORTRAN_{name}": f"MPI_{name}" for name in SENTINELS},
    classic_spellings=("{}_", "{}", "{}__", "{upper}"),
    has_plain_f08_buffers=True)

ABIS = {abi.name: abi for abi in (STANDARD, MPICH, OPENMPI)}
