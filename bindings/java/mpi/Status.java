package mpi;

import weft.Library;
import weft.Outcome;

/** What a receive or probe found. */
public class Status {
    public int source, tag;
    /** The place of the request in its array, after a call on several. */
    public int index = Library.UNDEFINED;
    private final Outcome outcome;

    public Status() { this(new Outcome()); }

    Status(Outcome outcome) {
        this.outcome = outcome;
        source = outcome.source();
        tag = outcome.tag();
    }

    /** MPI.UNDEFINED if the message is not a whole number of items. */
    public int Get_count(Datatype type) { return outcome.items(type); }
    public int Get_elements(Datatype type) { return outcome.elements(type); }
    public boolean Test_cancelled() { return outcome.isCancelled(); }

    /** A status holds nothing that the collector cannot free. */
    public void free() {}
}
