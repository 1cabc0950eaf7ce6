package p2pmpi.mpi;

import weft.Outcome;

/** What a receive or probe found. */
public class Status {
    public int source, tag;
    private final Outcome outcome;

    public Status() { this(new Outcome()); }

    Status(Outcome outcome) {
        this.outcome = outcome;
        source = outcome.source();
        tag = outcome.tag();
    }

    /** MPI.UNDEFINED if the message is not a whole number of items. */
    public int Get_count(Datatype type) { return outcome.items(type); }
}
