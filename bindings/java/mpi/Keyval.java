package mpi;

/** The key of an attribute. A subclass decides what cloning and deleting do to its values. */
public class Keyval {
    volatile boolean isFreed;

    public Keyval() {}

    /** Returns the value for a clone of the communicator, or null to give it none. */
    public Object Copy(Comm comm, Object value) { return null; }

    /** Called when a value is deleted or replaced, or its communicator is freed. */
    public void Delete(Comm comm, Object value) {}
}
