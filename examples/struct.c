/* Describes a struct to MPI, and gathers one from every rank. typed_struct.c shows a shorter way.
 *
 *     mpicc struct.c -o struct && mpiexec -n 3 ./struct */
#include <mpi.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

struct particle {
    int id;
    double position[3];
    char kind;
};

static MPI_Datatype make_particle_type(void) {
    const int lengths[] = {1, 3, 1};
    const MPI_Aint offsets[] = {offsetof(struct particle, id), offsetof(struct particle, position),
                                offsetof(struct particle, kind)};
    const MPI_Datatype types[] = {MPI_INT, MPI_DOUBLE, MPI_CHAR};
    MPI_Datatype fields, particle;
    MPI_Type_create_struct(3, lengths, offsets, types, &fields);

    /* In an array the particles are sizeof apart, which includes the padding after the last field. */
    MPI_Type_create_resized(fields, 0, sizeof(struct particle), &particle);
    MPI_Type_free(&fields);
    MPI_Type_commit(&particle);
    return particle;
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    MPI_Datatype particle_type = make_particle_type();
    struct particle mine = {rank, {rank, rank / 2.0, -1}, rank % 2 ? 'e' : 'p'};
    struct particle *all = rank == 0 ? malloc(size * sizeof *all) : NULL;
    MPI_Gather(&mine, 1, particle_type, all, 1, particle_type, 0, MPI_COMM_WORLD);

    for (int i = 0; rank == 0 && i < size; i++)
        printf("particle %d (%c) is at %g, %g, %g\n", all[i].id, all[i].kind, all[i].position[0],
               all[i].position[1], all[i].position[2]);

    free(all);
    MPI_Type_free(&particle_type);
    MPI_Finalize();
    return 0;
}
