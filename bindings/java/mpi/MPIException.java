package mpi;

/** Any error of an MPI call. */
public class MPIException extends RuntimeException {
    private static final long serialVersionUID = 1;

    public MPIException() {}
    public MPIException(String message) { super(message); }
    public MPIException(Throwable cause) { super(cause); }
    public MPIException(String message, Throwable cause) { super(message, cause); }
}
