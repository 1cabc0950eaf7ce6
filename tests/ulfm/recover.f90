! Rank 1 dies, and the others shrink.
program recover
    use mpi_f08
    implicit none
    type(MPI_Comm) :: survivors
    integer :: rank, ranks, flag, error
    integer(kind=MPI_ADDRESS_KIND) :: survives_deaths
    logical :: found, is_revoked

    call MPI_Init()
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, survives_deaths, found)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    if (rank == 1) call kill(getpid(), 9)
    flag = 7 - rank
    call MPIX_Comm_agree(MPI_COMM_WORLD, flag, error)
    call MPIX_Comm_revoke(MPI_COMM_WORLD)
    call MPIX_Comm_is_revoked(MPI_COMM_WORLD, is_revoked)
    call MPIX_Comm_shrink(MPI_COMM_WORLD, survivors)
    call MPI_Comm_size(survivors, ranks)
    if (rank == 0) print '(3(i0, 1x), 2l1)', survives_deaths, flag, ranks, error == MPIX_ERR_PROC_FAILED, is_revoked
    call MPI_Finalize()
end program
