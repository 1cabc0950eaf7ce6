package mpi;

/** The arithmetic of an Op. It must be associative, and must not communicate. */
public abstract class User_function {
    public User_function() {}

    /** Sets each of count items of inoutvec to (invec op inoutvec). */
    public abstract void Call(Object invec, int inoffset, Object inoutvec, int inoutoffset, int count, Datatype type);
}
