/* libmpi_cxx.so.40: what programs import from the C++ bindings of Open MPI 4, which MPI 3.0 removed. Every
 * C++ program that includes its mpi.h imports a few of these, whether or not it uses the bindings.
 *
 * The classes are inline in Open MPI's headers, so a program has their code and their virtual tables itself.
 * That is why this can be C. The names are mangled as in the Itanium C++ ABI. */
#include <mpi.h>

#include "base/base.h"

/* An object of any of the classes: a pointer to its virtual functions, and the C handle. */
struct instance {
    const void *const *functions;
    void *handle;
};

/* The functions follow two other words. A program lacks the tables of the classes that it cannot call. */
#define CLASS(name, mangled)                                                                                 \
    extern const void *const name##_table[] __asm__("_ZTVN3MPI" mangled "E") __attribute__((weak));
#define FUNCTIONS_OF(name) (name##_table + 2)
CLASS(Comm, "4Comm")
CLASS(Comm_Null, "9Comm_Null")
CLASS(Datatype, "8Datatype")
CLASS(Errhandler, "10Errhandler")
CLASS(File, "4File")
CLASS(Group, "5Group")
CLASS(Info, "4Info")
CLASS(Intracomm, "9Intracomm")
CLASS(Op, "2Op")
CLASS(Request, "7Request")
CLASS(Win, "3Win")

/* ---- Functions ---- */

#define FUNCTION(name, mangled, ...)                                                                         \
    EXPORT void name(__VA_ARGS__) __asm__("_ZN3MPI" mangled);                                                \
    void name(__VA_ARGS__)

FUNCTION(comm_construct, "4CommC2Ev", struct instance *self) {
    *self = (struct instance){FUNCTIONS_OF(Comm), MPI_COMM_NULL};
}
FUNCTION(comm_construct_from, "4CommC2ERKNS_9Comm_NullE", struct instance *self,
         const struct instance *other) {
    *self = (struct instance){FUNCTIONS_OF(Comm), other->handle};
}
FUNCTION(type_free, "8Datatype4FreeEv", struct instance *self) {
    MPI_Type_free((MPI_Datatype *)&self->handle);
}
FUNCTION(win_free, "3Win4FreeEv", struct instance *self) { MPI_Win_free((MPI_Win *)&self->handle); }
FUNCTION(file_close, "4File5CloseEv", struct instance *self) { MPI_File_close((MPI_File *)&self->handle); }

/* MPI::Init calls this. It would set up the handler that throws exceptions, which Weft lacks. */
FUNCTION(initialize_intercepts, "20InitializeInterceptsEv", void) {}

/* MPI::Op::Init makes an operation of this function, and then gives the program's to
 * ompi_op_set_cxx_callback. */
EXPORT void ompi_mpi_cxx_op_intercept(void *in, void *inout, const int *length, MPI_Datatype *type,
                                      void (*function)(const void *, void *, int, const struct instance *)) {
    function(in, inout, *length, &(struct instance){FUNCTIONS_OF(Datatype), *type});
}

/* ---- Constants. `length` is that of the name. ---- */

#define MANGLED(length, name) cxx_##name __asm__("_ZN3MPI" #length #name "E")
#define RENAMED(class, length, name, handle)                                                                 \
    EXPORT struct instance MANGLED(length, name) = {FUNCTIONS_OF(class), handle};
#define CONSTANT(class, length, name) RENAMED(class, length, name, MPI_##name)

EXPORT void *MANGLED(6, BOTTOM) = MPI_BOTTOM, *MANGLED(8, IN_PLACE) = MPI_IN_PLACE;
EXPORT void *MANGLED(9, ARGV_NULL) = MPI_ARGV_NULL, *MANGLED(10, ARGVS_NULL) = MPI_ARGVS_NULL;

// clang-format off
CONSTANT(Intracomm, 10, COMM_WORLD) CONSTANT(Intracomm, 9, COMM_SELF) CONSTANT(Comm_Null, 9, COMM_NULL)
CONSTANT(Group, 11, GROUP_EMPTY) CONSTANT(Group, 10, GROUP_NULL)
CONSTANT(Errhandler, 16, ERRORS_ARE_FATAL) CONSTANT(Errhandler, 13, ERRORS_RETURN)
CONSTANT(Errhandler, 15, ERRHANDLER_NULL)
CONSTANT(File, 9, FILE_NULL) CONSTANT(Info, 9, INFO_NULL) CONSTANT(Request, 12, REQUEST_NULL)
CONSTANT(Win, 8, WIN_NULL)
CONSTANT(Op, 7, OP_NULL) CONSTANT(Op, 3, MAX) CONSTANT(Op, 3, MIN) CONSTANT(Op, 3, SUM)
CONSTANT(Op, 4, PROD) CONSTANT(Op, 6, MAXLOC) CONSTANT(Op, 6, MINLOC) CONSTANT(Op, 4, BAND)
CONSTANT(Op, 3, BOR) CONSTANT(Op, 4, BXOR) CONSTANT(Op, 4, LAND) CONSTANT(Op, 3, LOR) CONSTANT(Op, 4, LXOR)
CONSTANT(Op, 7, REPLACE)
CONSTANT(Datatype, 13, DATATYPE_NULL) CONSTANT(Datatype, 4, BYTE) CONSTANT(Datatype, 6, PACKED)
CONSTANT(Datatype, 4, CHAR) CONSTANT(Datatype, 5, WCHAR) CONSTANT(Datatype, 11, SIGNED_CHAR)
CONSTANT(Datatype, 5, SHORT) CONSTANT(Datatype, 3, INT) CONSTANT(Datatype, 4, LONG)
CONSTANT(Datatype, 9, LONG_LONG) CONSTANT(Datatype, 13, LONG_LONG_INT) CONSTANT(Datatype, 13, UNSIGNED_CHAR)
CONSTANT(Datatype, 14, UNSIGNED_SHORT) CONSTANT(Datatype, 8, UNSIGNED) CONSTANT(Datatype, 13, UNSIGNED_LONG)
CONSTANT(Datatype, 18, UNSIGNED_LONG_LONG) CONSTANT(Datatype, 5, FLOAT) CONSTANT(Datatype, 6, DOUBLE)
CONSTANT(Datatype, 11, LONG_DOUBLE) CONSTANT(Datatype, 9, FLOAT_INT) CONSTANT(Datatype, 10, DOUBLE_INT)
CONSTANT(Datatype, 8, LONG_INT) CONSTANT(Datatype, 9, SHORT_INT) CONSTANT(Datatype, 15, LONG_DOUBLE_INT)
CONSTANT(Datatype, 9, CHARACTER) CONSTANT(Datatype, 7, LOGICAL) CONSTANT(Datatype, 7, INTEGER)
CONSTANT(Datatype, 8, INTEGER1) CONSTANT(Datatype, 8, INTEGER2) CONSTANT(Datatype, 8, INTEGER4)
CONSTANT(Datatype, 4, REAL) CONSTANT(Datatype, 5, REAL2) CONSTANT(Datatype, 5, REAL4)
CONSTANT(Datatype, 5, REAL8) CONSTANT(Datatype, 16, DOUBLE_PRECISION)
RENAMED(Datatype, 4, BOOL, MPI_CXX_BOOL) RENAMED(Datatype, 7, COMPLEX, MPI_CXX_FLOAT_COMPLEX)
RENAMED(Datatype, 14, DOUBLE_COMPLEX, MPI_CXX_DOUBLE_COMPLEX)
RENAMED(Datatype, 19, LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX)
RENAMED(Datatype, 9, F_COMPLEX, MPI_COMPLEX) RENAMED(Datatype, 16, F_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX)
RENAMED(Datatype, 6, TWOINT, MPI_2INT) RENAMED(Datatype, 10, TWOINTEGER, MPI_2INTEGER)
RENAMED(Datatype, 7, TWOREAL, MPI_2REAL) RENAMED(Datatype, 19, TWODOUBLE_PRECISION, MPI_2DOUBLE_PRECISION)
