import java.lang.reflect.Method;
import java.util.Arrays;

/**
 * The collectives that both packages have, on three ranks. Their signatures differ only in the package, so they are
 * called by name. Every buffer has an offset, and every receive buffer has elements that must stay as they are.
 */
record CollectiveChecks(Object comm, int rank, Flavour flavour, Object type, Object join) {
    private void call(String name, Object... arguments) throws ReflectiveOperationException {
        Method method = Arrays.stream(comm.getClass().getMethods()).filter(m -> m.getName().equals(name)).findAny()
                .orElseThrow();
        method.invoke(comm, arguments);
    }

    void run() throws ReflectiveOperationException {
        call("Barrier");
        even();
        varying();
        reductions();
        inOneBuffer();
    }

    private Object onRoot(Object argument) { return rank == 1 ? argument : null; }

    private void even() throws ReflectiveOperationException {
        int r = 10 * rank;
        Object out = flavour.of(0, r + 1, r + 2, r + 3, r + 4, r + 5, r + 6), in = flavour.of(r, r + 1, r + 2, r + 3);
        call("Bcast", in, 1, 2, type, 2);
        Flavour.holds(in, r, 21, 22, r + 3);
        call("Gather", out, 1, 2, type, onRoot(in = flavour.blank(9)), 2, 2, onRoot(type), 1);
        if (rank == 1) Flavour.holds(in, -1, -1, 1, 2, 11, 12, 21, 22, -1);
        call("Scatter", onRoot(out), 1, 2, onRoot(type), in = flavour.blank(4), 1, 2, type, 1);
        Flavour.holds(in, -1, 11 + 2 * rank, 12 + 2 * rank, -1);
        call("Allgather", out, 2, 1, type, in = flavour.blank(6), 2, 1, type);
        Flavour.holds(in, -1, -1, 2, 12, 22, -1);
        call("Alltoall", out, 1, 2, type, in = flavour.blank(8), 1, 2, type);
        int c = 2 * rank;
        Flavour.holds(in, -1, c + 1, c + 2, c + 11, c + 12, c + 21, c + 22, -1);
    }

    private void varying() throws ReflectiveOperationException {
        int r = 10 * rank;
        int[] counts = {0, 1, 2}, places = {9, 3, 0};
        Object out = flavour.of(0, r + 1, r + 2, r + 3, r + 4), in = flavour.blank(6);
        call("Gatherv", out, 1, rank, type, onRoot(in), 1, onRoot(counts), onRoot(places), onRoot(type), 1);
        if (rank == 1) Flavour.holds(in, -1, 21, 22, -1, 11, -1);
        call("Allgatherv", out, 1, rank, type, in = flavour.blank(6), 1, counts, places, type);
        Flavour.holds(in, -1, 21, 22, -1, 11, -1);
        call("Scatterv", onRoot(out), 1, onRoot(counts), onRoot(places), onRoot(type), in = flavour.blank(3), 1, rank,
                type, 1);
        Flavour.holds(in, new int[][] {{-1, -1, -1}, {-1, 14, -1}, {-1, 11, 12}}[rank]);
        call("Alltoallv", out, 1, counts, places, type, in = flavour.blank(7), 1, Expect.ints(rank, rank, rank),
                Expect.ints(4, 2, 0), type);
        Flavour.holds(in, new int[][] {{-1, -1, -1, -1, -1, -1, -1}, {-1, 24, -1, 14, -1, 4, -1},
            {-1, 21, 22, 11, 12, 1, 2}}[rank]);
    }

    private void reductions() throws ReflectiveOperationException {
        Object out = flavour.of(0, rank + 1, rank + 4, rank + 7), in = flavour.blank(4);
        call("Reduce", out, 1, onRoot(in), 1, 2, type, join, 1);
        if (rank == 1) Flavour.holds(in, -1, 123, 456, -1);
        allreduce("Allreduce");
        call("Scan", out, 1, in = flavour.blank(3), 2, 1, type, join);
        Flavour.holds(in, -1, -1, Expect.ints(1, 12, 123)[rank]);
        call("Reduce_scatter", out, 1, in = flavour.blank(3), 1, Expect.ints(1, 0, 2), type, join);
        Flavour.holds(in, new int[][] {{-1, 123, -1}, {-1, -1, -1}, {-1, 456, 789}}[rank]);
        Flavour.holds(out, 0, rank + 1, rank + 4, rank + 7);
    }

    /** Java has no MPI_IN_PLACE, so programs give one buffer twice. */
    private void inOneBuffer() throws ReflectiveOperationException {
        Object both = flavour.of(Expect.table(3, i -> i == rank ? i + 1 : -1));
        call("Allgather", both, rank, 1, type, both, 0, 1, type);
        Flavour.holds(both, 1, 2, 3);
        both = flavour.of(rank, rank + 10, rank + 20);
        call("Alltoall", both, 0, 1, type, both, 0, 1, type);
        Flavour.holds(both, 10 * rank, 10 * rank + 1, 10 * rank + 2);
        both = flavour.of(rank + 1, rank + 4, 0);
        call("Allreduce", both, 0, both, 0, 2, type, join);
        Flavour.holds(both, 123, 456, 0);
        both = flavour.of(rank + 1, rank + 4, 0);
        call("Scan", both, 0, both, 1, 2, type, join);
        Flavour.holds(both, rank + 1, Expect.ints(1, 12, 123)[rank], Expect.ints(4, 45, 456)[rank]);
    }

    void allreduce(String name) throws ReflectiveOperationException {
        Object in = flavour.blank(4);
        call(name, flavour.of(0, 0, rank + 1, rank + 4), 2, in, 1, 2, type, join);
        Flavour.holds(in, -1, 123, 456, -1);
    }
}
