import mpi.Comm;
import mpi.Datatype;
import mpi.MPI;
import mpi.Op;
import mpi.User_function;
import p2pmpi.mpi.IntraComm;

/** Frees all that the package of its argument obliges it to, and makes the binding need objects of its own. */
public class Tidy {
    public static void main(String[] args) {
        if (args[0].equals("mpi")) withMpi();
        else withP2pmpi();
    }

    private static void withMpi() {
        MPI.Init(null);
        Op join = new Op(new User_function() {
            @Override
            public void Call(Object in, int from, Object inout, int to, int count, Datatype type) {
                Flavour.join(in, from, inout, to, count);
            }
        }, false);
        Comm copy = (Comm) MPI.COMM_WORLD.clone();
        for (Flavour flavour : Flavour.values()) {
            for (Comm comm : new Comm[] {MPI.COMM_WORLD, copy}) {
                Object digit = flavour.of(comm.Group().Rank() + 1);
                comm.Allreduce(digit, 0, digit, 0, 1, flavour.type(), join);
                Flavour.holds(digit, 12);
            }
        }
        copy.Bcast(new int[3], 0, 1, Datatype.Vector(2, 1, 2, MPI.INT), 0);
        copy.Free();
        MPI.Finalize();
    }

    private static void withP2pmpi() {
        p2pmpi.mpi.MPI.Init(null);
        IntraComm world = p2pmpi.mpi.MPI.COMM_WORLD;
        for (IntraComm comm : new IntraComm[] {world.Split(0, 0), world.Create(world.Group()),
                new IntraComm(world.Group())}) {
            int[] one = {1};
            comm.AllreduceButterfly(one, 0, one, 0, 1, p2pmpi.mpi.MPI.INT, p2pmpi.mpi.MPI.SUM);
            Expect.same(one[0], 2);
        }
        p2pmpi.mpi.MPI.Finalize();
    }
}
