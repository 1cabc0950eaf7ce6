package mpi;

/** MPI.ERRORS_RETURN, under which an error is thrown, or MPI.ERRORS_ARE_FATAL, under which it ends the job. */
public class Errhandler {
    Errhandler() {}
}
