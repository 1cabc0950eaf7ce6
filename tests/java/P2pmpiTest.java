import p2pmpi.mpi.Datatype;
import p2pmpi.mpi.Group;
import p2pmpi.mpi.IntraComm;
import p2pmpi.mpi.MPI;
import p2pmpi.mpi.MPIException;
import p2pmpi.mpi.MPI_User_function;
import p2pmpi.mpi.Op;
import p2pmpi.mpi.Request;
import p2pmpi.mpi.Status;

/** The package p2pmpi.mpi, on three ranks. */
public class P2pmpiTest {
    private static final IntraComm WORLD = MPI.COMM_WORLD;
    private static int rank, joins;
    private static final Op JOIN = new Op(new MPI_User_function() {
        @Override
        public void Call(Object in, int from, Object inout, int to, int count, Datatype type) {
            joins++;
            Flavour.join(in, from, inout, to, count);
        }
    }, false);

    public static void main(String[] args) throws Exception {
        Expect.same(MPI.Init(args), new String[] {"a b"});
        rank = WORLD.Rank();
        Expect.that(WORLD.Size() == 3 && WORLD.SizeTotal() == 3 && !JOIN.isCommute());
        for (Flavour flavour : Flavour.values()) {
            Datatype type = flavour == Flavour.OBJECTS ? MPI.OBJECT : MPI.INT;
            CollectiveChecks checks = new CollectiveChecks(WORLD, rank, flavour, type, JOIN);
            checks.run();
            // A tree joins all operands on rank 0. In a butterfly, rank 2 makes the last join as well.
            joins = 0;
            checks.allreduce("AllreduceSimple");
            Expect.same(joins, rank == 0 ? 2 : 0);
            joins = 0;
            checks.allreduce("AllreduceButterfly");
            Expect.that(rank == 2 ? joins == 1 : joins == 0 || joins == 2);
        }
        messages();
        datatypes();
        communicators();
        MPI.Finalize();
        System.out.println("passed");
    }

    private static void messages() {
        int next = (rank + 1) % 3, previous = (rank + 2) % 3;
        String[] out = {"a" + rank, "b" + rank}, in = new String[5];
        Request[] requests = {WORLD.Irecv(in, 0, 1, MPI.STRING, previous, 0), null};
        Expect.that(requests[0].Test() == null);
        WORLD.Barrier();
        Expect.same(WORLD.Ssend(out, 1, 1, MPI.STRING, next, 0) + WORLD.Send(out, 0, 2, MPI.STRING, next, 1), 0);
        requests[1] = WORLD.Isend(out, 0, 1, MPI.STRING, next, 2);
        Status status = WORLD.Recv(in, 1, 3, MPI.STRING, MPI.ANY_SOURCE, 1);
        Expect.same(Expect.ints(status.source, status.tag, status.Get_count(MPI.STRING)), Expect.ints(previous, 1, 2));
        WORLD.Irecv(in, 3, 1, MPI.STRING, previous, 2).Wait();
        Expect.same(Request.Waitall(requests)[0].source, previous);
        WORLD.Sendrecv(out, 1, 1, MPI.STRING, previous, 3, in, 4, 1, MPI.STRING, next, 3);
        Expect.same(in, new String[] {"b" + previous, "a" + previous, "b" + previous, "a" + previous, "b" + next});
        try {
            WORLD.Send(new int[1], 0, 1, MPI.STRING, next, 0);
            Expect.that(false);
        } catch (MPIException exception) {
            Expect.that(exception.getMessage().contains("needs String[]"));
        }
    }

    private static void datatypes() {
        byte[] bytes = {(byte) -rank, (byte) rank};
        char[] chars = {(char) (rank * 30000), (char) rank};
        WORLD.Allreduce(bytes, 0, bytes, 0, 1, MPI.BYTE2, MPI.MINLOC);
        WORLD.Allreduce(chars, 0, chars, 0, 1, MPI.CHAR2, MPI.MAXLOC);
        Expect.same(new Object[] {bytes, chars}, new Object[] {new byte[] {-2, 2}, new char[] {60000, 2}});
        Datatype six = MPI.INT2.Contiguous(3);
        Expect.same(Expect.ints(six.Lb(), six.Ub(), six.Extent(), six.Size()), Expect.ints(0, 6, 6, 6));
        int[] draws = new int[3];
        WORLD.Allgather(Expect.ints(MPI.Rand()), 0, 1, MPI.INT, draws, 0, 1, MPI.INT);
        Expect.that(draws[0] != draws[1] && draws[1] != draws[2] && MPI.Rand(1) == 0);
    }

    private static void communicators() {
        Group all = WORLD.Group(), ends = all.Incl(Expect.ints(2, 0)), middle = all.Excl(Expect.ints(0, 2));
        Expect.same(Expect.ints(Group.Compare(Group.Union(ends, middle), all), Group.Intersection(ends, middle).Size(),
                Group.Compare(Group.Difference(all, ends), middle)), Expect.ints(MPI.SIMILAR, 0, MPI.IDENT));
        IntraComm created = WORLD.Create(ends), split = WORLD.Split(rank % 2, -rank);
        if (rank == 1) {
            Expect.that(created == null && split.Size() == 1 && ends.Rank() == MPI.UNDEFINED);
            return;
        }
        for (IntraComm comm : new IntraComm[] {created, split, new IntraComm(ends)}) {
            int[] digit = {rank + 1};
            comm.Allreduce(digit, 0, digit, 0, 1, MPI.INT, JOIN);
            Expect.same(digit[0], 31);
        }
    }
}
