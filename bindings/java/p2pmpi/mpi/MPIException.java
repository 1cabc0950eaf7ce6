package p2pmpi.mpi;

/** Any error of an MPI call, in a program that this package's MPI.Init has started. */
public class MPIException extends mpi.MPIException {
    private static final long serialVersionUID = 1;

    public MPIException() {}
    public MPIException(String message) { super(message); }
    MPIException(String message, Throwable cause) { super(message, cause); }
}
