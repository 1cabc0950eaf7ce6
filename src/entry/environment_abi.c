/* The MPI_Abi_ calls. The Fortran datatypes are fixed when Weft is built, to the defaults that gfortran and
 * flang share, so a program may read their description but not change it. */
#include "entry/environment.h"
#include "type/type.h"

static int describe_integers(struct info *info) {
    TRY(info_set_number(info, "mpi_aint_size", sizeof(MPI_Aint)));
    TRY(info_set_number(info, "mpi_count_size", sizeof(MPI_Count)));
    return info_set_number(info, "mpi_offset_size", sizeof(MPI_Offset));
}

int abi_get_info(struct info **info) {
    TRY(info_create(info));
    return object_release_on(describe_integers(*info), info);
}

struct fortran_type {
    const char *key;
    MPI_Datatype type;
};

static int describe_fortran(struct info *info) {
    const struct fortran_type sized[] = {{"mpi_logical_size", MPI_LOGICAL},
                                         {"mpi_integer_size", MPI_INTEGER},
                                         {"mpi_real_size", MPI_REAL},
                                         {"mpi_double_precision_size", MPI_DOUBLE_PRECISION}};
#define OPTIONAL(name, type)                                                                                 \
    { "mpi_" #name "_supported", type }
    const struct fortran_type optional[] = {OPTIONAL(logical1, MPI_LOGICAL1),
                                            OPTIONAL(logical2, MPI_LOGICAL2),
                                            OPTIONAL(logical4, MPI_LOGICAL4),
                                            OPTIONAL(logical8, MPI_LOGICAL8),
                                            OPTIONAL(logical16, MPI_LOGICAL16),
                                            OPTIONAL(integer1, MPI_INTEGER1),
                                            OPTIONAL(integer2, MPI_INTEGER2),
                                            OPTIONAL(integer4, MPI_INTEGER4),
                                            OPTIONAL(integer8, MPI_INTEGER8),
                                            OPTIONAL(integer16, MPI_INTEGER16),
                                            OPTIONAL(real2, MPI_REAL2),
                                            OPTIONAL(real4, MPI_REAL4),
                                            OPTIONAL(real8, MPI_REAL8),
                                            OPTIONAL(real16, MPI_REAL16),
                                            OPTIONAL(complex4, MPI_COMPLEX4),
                                            OPTIONAL(complex8, MPI_COMPLEX8),
                                            OPTIONAL(complex16, MPI_COMPLEX16),
                                            OPTIONAL(complex32, MPI_COMPLEX32),
                                            OPTIONAL(double_complex, MPI_DOUBLE_COMPLEX)};
#undef OPTIONAL
    for (size_t i = 0; i < LENGTH(sized); i++)
        TRY(info_set_number(info, sized[i].key, type_of(sized[i].type)->size));
    for (size_t i = 0; i < LENGTH(optional); i++)
        TRY(info_set(info, optional[i].key, type_of(optional[i].type) ? "true" : "false"));
    return MPI_SUCCESS;
}

int abi_get_fortran_info(struct info **info) {
    TRY(info_create(info));
    return object_release_on(describe_fortran(*info), info);
}

int abi_set_fortran_info(const struct info *info) {
    return fail(MPI_ERR_ABI,
                "the Fortran datatypes are already set; MPI_Abi_get_fortran_info describes them");
}

static int check_logical_size(int size) {
    if (size > 0 && size <= 16 && (size & (size - 1)) == 0) return MPI_SUCCESS;
    return fail(MPI_ERR_ARG, "logical_size is %d, but must be 1, 2, 4, 8 or 16", size);
}

int abi_get_fortran_booleans(int size, void *true_value, void *false_value, int *is_set) {
    TRY(check_logical_size(size));
    memset(false_value, 0, (size_t)size);
    memset(true_value, 0, (size_t)size);
    ((char *)true_value)[__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? 0 : size - 1] = 1;
    *is_set = true;
    return MPI_SUCCESS;
}

int abi_set_fortran_booleans(int size, const void *true_value, const void *false_value) {
    TRY(check_logical_size(size));
    return fail(MPI_ERR_ABI, "the Fortran booleans are already set: .TRUE. is 1 and .FALSE. is 0");
}
