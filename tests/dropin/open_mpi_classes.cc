// Uses libmpi_cxx.so.40 as the inline classes of a program built for Open MPI 4 do.
#include <cassert>
#include <mpi.h>

namespace MPI {
struct Datatype {
    virtual int Size() const;
    void Free();
    MPI_Datatype handle;
};
int Datatype::Size() const {
    int size;
    MPI_Type_size(handle, &size);
    return size;
}
extern const Datatype DOUBLE;
} // namespace MPI
extern "C" MPI_User_function ompi_mpi_cxx_op_intercept;

static void add_size(const void *in, void *inout, int length, const MPI::Datatype &type) {
    assert(length == 1);
    *(int *)inout += *(const int *)in + type.Size();
}

int main() {
    MPI_Init(nullptr, nullptr);
    const MPI::Datatype *volatile constant = &MPI::DOUBLE;
    assert(constant->handle == MPI_DOUBLE && constant->Size() == 8);

    MPI_Op op;
    MPI_Op_create(ompi_mpi_cxx_op_intercept, true, &op);
    ompi_op_set_cxx_callback(op, (MPI_User_function *)(void (*)())add_size);
    int in = 100, inout = 20;
    MPI_Reduce_local(&in, &inout, 1, MPI_INT, op);
    assert(inout == 124);

    MPI::Datatype pair;
    MPI_Type_contiguous(2, MPI_INT, &pair.handle);
    pair.Free();
    assert(pair.handle == MPI_DATATYPE_NULL);
    return MPI_Finalize();
}
