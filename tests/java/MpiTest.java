import java.util.ArrayList;
import java.util.List;
import mpi.CartParms;
import mpi.Cartcomm;
import mpi.Comm;
import mpi.Datatype;
import mpi.Graphcomm;
import mpi.Group;
import mpi.Intercomm;
import mpi.Intracomm;
import mpi.Keyval;
import mpi.MPI;
import mpi.Op;
import mpi.Request;
import mpi.ShiftParms;
import mpi.User_function;

/** The package mpi, on three ranks that mpjrun has started with the argument "a b". */
public class MpiTest {
    private static final Intracomm WORLD = MPI.COMM_WORLD;
    private static int rank;

    public static void main(String[] args) throws Exception {
        Expect.refused("after MPI.Init", WORLD::Rank);
        Expect.that(!MPI.Initialized() && args.length == 4);
        Expect.same(MPI.Init(args), new String[] {"a b"});
        Expect.refused("only once", () -> MPI.Init(args));
        Expect.that(MPI.Initialized() && MPI.isMainThread() && !MPI.Get_processor_name().isEmpty());
        Expect.that(MPI.Wtime() <= MPI.Wtime() && MPI.Wtick() > 0 && Comm.Errorhandler_get() == MPI.ERRORS_RETURN);
        rank = WORLD.Rank();
        Op join = new Op(new User_function() {
            @Override
            public void Call(Object in, int from, Object inout, int to, int count, Datatype type) {
                Flavour.join(in, from, inout, to, count);
            }
        }, false);
        for (Flavour flavour : Flavour.values()) {
            new MessageChecks(flavour).run();
            new CollectiveChecks(WORLD, rank, flavour, flavour.type(), join).run();
        }
        DatatypeChecks.run();
        new LongArrayChecks().run();
        communicators();
        attributes();
        groups();
        intercommunicators();
        topologies();
        collectorRunsWhileThreadsWait();
        threads();
        leaveWorkForFinalize();
        MPI.Finalize();
        Expect.refused("before MPI.Finalize", WORLD::Barrier);
        System.out.println("passed");
    }

    private static void communicators() {
        Comm copy = (Comm) WORLD.clone(), reversed = WORLD.Split(0, -rank);
        Expect.same(Expect.ints(Comm.Compare(WORLD, WORLD), Comm.Compare(WORLD, copy), Comm.Compare(WORLD, reversed),
                Comm.Compare(WORLD, MPI.COMM_SELF)), Expect.ints(MPI.IDENT, MPI.CONGRUENT, MPI.SIMILAR, MPI.UNEQUAL));
        Expect.that(reversed.Rank() == 2 - rank && reversed.Size() == 3 && !copy.Test_inter() && !copy.Is_null());
        Integer[] box = {rank};
        reversed.Sendrecv_replace(box, 0, 1, MPI.OBJECT, rank, 0, rank, 0);
        Expect.same(box[0], 2 - rank);
        copy.Set_name("caf\u00e9");
        Expect.same(List.of(copy.Get_name(), WORLD.Get_name(), MPI.COMM_SELF.Get_name(), MPI.COMM_NULL.Get_name()),
                List.of("caf\u00e9", "MPI.COMM_WORLD", "MPI.COMM_SELF", "MPI.COMM_NULL"));
        copy.Free();
        Expect.that(copy.Is_null() && MPI.COMM_NULL.Is_null());
        Expect.refused("freed", copy::Rank);
        Expect.refused("cannot be freed", WORLD::Free);
    }

    private static void attributes() {
        List<Object> deleted = new ArrayList<>();
        Keyval plain = MPI.Comm_create_keyval(), inherited = new Keyval() {
            @Override
            public Object Copy(Comm comm, Object value) { return value + "'"; }

            @Override
            public void Delete(Comm comm, Object value) { deleted.add(value); }
        };
        WORLD.Set_attr(plain, 1);
        WORLD.Set_attr(inherited, "a");
        WORLD.Set_attr(inherited, "b");
        Comm copy = (Comm) WORLD.clone();
        Expect.that(WORLD.Get_attr(plain).equals(1) && copy.Get_attr(plain) == null);
        copy.Free();
        WORLD.Delete_attr(inherited);
        Expect.same(deleted, List.of("a", "b'", "b"));
        MPI.Comm_free_keyval(plain);
        Expect.refused("freed", () -> WORLD.Get_attr(plain));
        Expect.that(WORLD.Get_attr(inherited) == null && (Integer) WORLD.Attr_get(MPI.TAG_UB) >= 32767);
    }

    private static void consistsOf(Group group, int... ranks) {
        Expect.same(Group.Translate_ranks(group, Expect.table(group.Size(), i -> i), WORLD.Group()), ranks);
    }

    private static void groups() {
        Group all = WORLD.Group(), ends = all.Incl(Expect.ints(2, 0)), rest = all.Excl(Expect.ints(0));
        consistsOf(Group.Union(ends, rest), 2, 0, 1);
        consistsOf(Group.Intersection(ends, rest), 2);
        consistsOf(Group.Difference(ends, rest), 0);
        consistsOf(all.Range_excl(new int[][] {{0, 2, 2}}), 1);
        Expect.same(Group.Compare(ends, all.Range_incl(new int[][] {{2, 0, -2}})), MPI.IDENT);
        Expect.same(Group.Compare(Group.Difference(all, all), MPI.GROUP_EMPTY), MPI.IDENT);
        Expect.same(ends.Rank(), Expect.ints(1, MPI.UNDEFINED, 0)[rank]);
        Expect.same(Group.Translate_ranks(all, Expect.ints(1), ends), Expect.ints(-1));
        Comm made = WORLD.Create(ends);
        Expect.that(rank == 1 ? made == null : made.Rank() == ends.Rank());
        Expect.refused("3 are needed", () -> all.Range_incl(new int[][] {{0}}));
        ends.Free();
        Expect.refused("freed", ends::Size);
        System.gc();
    }

    private static void intercommunicators() {
        Intercomm bridge = WORLD.Create_intercomm(WORLD.Split(rank / 2, 0), 0, rank < 2 ? 2 : 0, 9);
        Expect.that(bridge.Test_inter() && ((Intercomm) bridge.clone()).Remote_size() == (rank < 2 ? 1 : 2));
        consistsOf(bridge.Remote_group(), rank < 2 ? Expect.ints(2) : Expect.ints(0, 1));
        String[] word = {"from " + rank};
        if (rank > 0) bridge.Sendrecv_replace(word, 0, 1, MPI.OBJECT, rank - 1, 0, rank - 1, 0);
        Expect.same(word[0], "from " + (3 - rank) % 3);
        Expect.refused("intracommunicator", bridge::Barrier);
        Expect.same(bridge.Merge(rank < 2).Rank(), (rank + 1) % 3);
    }

    private static void topologies() {
        int[] dims = {0, 0}, index = {1, 3, 4}, edges = {1, 0, 2, 1};
        boolean[] periods = {false, true};
        Cartcomm.Dims_create(3, dims);
        Cartcomm grid = (Cartcomm) WORLD.Create_cart(dims, periods, false).clone();
        CartParms shape = grid.Get();
        ShiftParms shift = grid.Shift(0, 1);
        Expect.same(new Object[] {shape.dims, shape.periods, shape.coords, grid.Coords(2)},
                new Object[] {Expect.ints(3, 1), periods, Expect.ints(rank, 0), Expect.ints(2, 0)});
        Expect.same(Expect.ints(shift.rank_source, shift.rank_dest, grid.Rank(Expect.ints(1, 5))),
                Expect.ints(rank == 0 ? MPI.PROC_NULL : rank - 1, rank == 2 ? MPI.PROC_NULL : rank + 1, 1));
        Expect.that(grid.Sub(periods).Size() == 1 && grid.Map(dims, periods) == rank);
        Expect.refused("2 are needed", () -> grid.Rank(Expect.ints(1)));
        Graphcomm graph = WORLD.Create_graph(index, edges, false);
        Expect.same(new Object[] {graph.Get().index, graph.Get().edges, graph.Neighbours(1), graph.Map(index, edges)},
                new Object[] {index, edges, Expect.ints(0, 2), rank});
        Expect.refused("4 are needed", () -> WORLD.Create_graph(index, dims, false));
        Expect.same(Expect.ints(WORLD.Topo_test(), grid.Topo_test(), graph.Topo_test()),
                Expect.ints(MPI.UNDEFINED, MPI.CART, MPI.GRAPH));
    }

    /** If a waiting thread held its array pinned, the garbage below could not be collected. */
    private static void collectorRunsWhileThreadsWait() throws InterruptedException {
        int[] out = Expect.table(100_000, i -> i), in = new int[out.length], back = new int[out.length];
        Thread sender = new Thread(() -> WORLD.Send(out, 0, out.length, MPI.INT, rank, 1));
        Thread receiver = new Thread(() -> WORLD.Recv(in, 0, in.length, MPI.INT, rank, 2));
        sender.start();
        receiver.start();
        WORLD.Probe(rank, 1);
        for (long made = 0; made < 2 * Runtime.getRuntime().maxMemory(); ) made += new byte[1 << 16].length;
        WORLD.Recv(back, 0, back.length, MPI.INT, rank, 1);
        WORLD.Send(back, 0, back.length, MPI.INT, rank, 2);
        sender.join();
        receiver.join();
        Expect.same(in, out);
    }

    private static void threads() throws InterruptedException {
        Request never = WORLD.Irecv(new Object[1], 0, 1, MPI.OBJECT, rank, 99);
        Thread canceller = new Thread(never::Cancel);
        canceller.start();
        Expect.that(never.Wait().Test_cancelled());
        int[] arrived = new int[4];
        Thread[] workers = new Thread[arrived.length];
        for (int i = 0; i < workers.length; i++) {
            int tag = i;
            workers[i] = new Thread(() -> {
                for (int round = 0; round < 10; round++) {
                    int[][] rows = {Expect.table(round * 5000, j -> tag)};
                    WORLD.Sendrecv_replace(rows, 0, 1, MPI.OBJECT, (rank + 1) % 3, tag, (rank + 2) % 3, tag);
                    Expect.same(rows[0], Expect.table(round * 5000, j -> tag));
                    arrived[tag]++;
                }
            });
            workers[i].start();
        }
        for (Thread worker : workers) worker.join();
        Expect.same(arrived, Expect.ints(10, 10, 10, 10));
    }

    /** Rank 0 is in MPI.Finalize while the others receive what it has sent. */
    private static void leaveWorkForFinalize() throws InterruptedException {
        int[] row = Expect.table(25_000, i -> i), in = new int[row.length];
        int[][] rows = {rank == 0 ? row : null};
        if (rank == 0) {
            WORLD.Send(rows, 0, 1, MPI.OBJECT, 1, 0);
            WORLD.Isend(row, 0, row.length, MPI.INT, 2, 0);
            return;
        }
        Thread.sleep(100);
        if (rank == 1) WORLD.Recv(rows, 0, 1, MPI.OBJECT, 0, 0);
        else WORLD.Recv(in, 0, in.length, MPI.INT, 0, 0);
        Expect.same(rank == 1 ? rows[0] : in, row);
    }
}
