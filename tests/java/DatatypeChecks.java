import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Random;
import mpi.Comm;
import mpi.Datatype;
import mpi.MPI;
import mpi.MPIException;
import mpi.Op;
import mpi.Status;
import mpi.User_function;

/** Datatypes, packing, predefined operations, and buffers that do not fit. */
final class DatatypeChecks {
    private static final Comm SELF = MPI.COMM_SELF, WORLD = MPI.COMM_WORLD;
    private static final Datatype[] NUMBERS = {MPI.BYTE, MPI.SHORT, MPI.INT, MPI.LONG, MPI.FLOAT, MPI.DOUBLE};
    private static final Class<?>[] CLASSES = {byte.class, short.class, int.class, long.class, float.class,
        double.class};

    private DatatypeChecks() {}

    /** A datatype beside the plain list of its elements' indices. */
    private record Model(Datatype type, List<Integer> indices) {
        int extent() { return Collections.max(indices) + 1 - Collections.min(indices); }

        List<Integer> at(int[] lengths, int[] starts, int unit) {
            List<Integer> all = new ArrayList<>();
            for (int block = 0; block < lengths.length; block++)
                for (int item = 0; item < lengths[block]; item++)
                    for (int index : indices) all.add(starts[block] * unit + item * extent() + index);
            return all;
        }

        Model derive(Random random) {
            int length = 1 + random.nextInt(2), step = random.nextInt(9) - 4;
            int[] even = {length, length}, steps = {0, step}, lengths = {length, random.nextInt(3)};
            int[] starts = {random.nextInt(7) - 3, step};
            return switch (random.nextInt(6)) {
                case 0 -> new Model(Datatype.Contiguous(length, type), at(Expect.ints(length), steps, 0));
                case 1 -> new Model(Datatype.Vector(2, length, step, type), at(even, steps, extent()));
                case 2 -> new Model(Datatype.Hvector(2, length, step, type), at(even, steps, 1));
                case 3 -> new Model(Datatype.Indexed(lengths, starts, type), at(lengths, starts, extent()));
                case 4 -> new Model(Datatype.Hindexed(lengths, starts, type), at(lengths, starts, 1));
                default -> new Model(Datatype.Struct(lengths, starts, new Datatype[] {type, type}),
                        at(lengths, starts, 1));
            };
        }
    }

    static void run() {
        Random random = new Random(WORLD.Rank());
        for (int i = 0; i < 90; i++) {
            Flavour flavour = Flavour.values()[i % 3];
            Model model = new Model(flavour.type(), List.of(0));
            for (int depth = random.nextInt(3); depth >= 0; depth--) model = model.derive(random);
            agrees(flavour, model, random);
        }
        System.gc();
        markers();
        derivedInCollectives();
        packing();
        operations();
        brokenFunction();
        insignificantDatatypes();
        refusals();
    }

    /** Two items in an array that is exactly long enough. */
    private static void agrees(Flavour flavour, Model model, Random random) {
        Datatype type = model.type, base = flavour.type();
        type.Commit();
        int low = Collections.min(model.indices), length = 2 * model.extent();
        Expect.same(Expect.ints(type.Size(), type.Lb(), type.Ub(), type.Extent()),
                Expect.ints(model.indices.size(), low, low + model.extent(), model.extent()));
        List<Integer> indices = model.at(Expect.ints(2), Expect.ints(-low), 1);
        int size = indices.size(), sent = random.nextInt(size + 1);
        Object spread = flavour.of(Expect.table(length, i -> i)), run = flavour.blank(size);
        SELF.Sendrecv(spread, -low, 2, type, 0, 0, run, 0, size, base, 0, 0);
        Flavour.holds(run, Expect.table(size, indices::get));
        for (int slip : Expect.ints(-1, 1))
            Expect.refused("outside the array", () -> SELF.Send(spread, slip - low, 2, type, 0, 0));
        if (new HashSet<>(indices).size() < size) return;
        Object in = flavour.blank(length);
        Status status = SELF.Sendrecv(run, 0, sent, base, 0, 0, in, -low, 2, type, 0, 0);
        Flavour.holds(in, Expect.table(length, i -> indices.subList(0, sent).contains(i) ? i : -1));
        Expect.same(status.Get_elements(type), sent);
        Expect.same(status.Get_count(type), sent % type.Size() == 0 ? sent / type.Size() : MPI.UNDEFINED);
    }

    private static void markers() {
        Datatype marked = Datatype.Struct(Expect.ints(1, 1, 1), Expect.ints(-3, 0, 6),
                new Datatype[] {MPI.LB, MPI.INT2, MPI.UB}), twice = Datatype.Contiguous(2, marked);
        marked.Free();
        Expect.refused("freed", marked::Size);
        Expect.same(Expect.ints(twice.Lb(), twice.Ub(), twice.Size()), Expect.ints(-3, 15, 4));
        int[] in = new int[4];
        SELF.Sendrecv(Expect.table(11, i -> i), 0, 1, twice, 0, 0, in, 0, 2, MPI.INT2, 0, 0);
        Flavour.holds(in, 0, 1, 9, 10);
    }

    private static void derivedInCollectives() {
        int rank = WORLD.Rank();
        for (Flavour flavour : Flavour.values()) {
            Datatype ends = Datatype.Vector(2, 1, 2, flavour.type());
            Object in = flavour.blank(10), out = flavour.of(rank + 1, rank + 4, rank + 7);
            WORLD.Allgatherv(out, 0, 2, flavour.type(), in, 1, Expect.ints(1, 1, 1), Expect.ints(2, 1, 0), ends);
            Flavour.holds(in, -1, 3, -1, 6, 2, -1, 5, 1, -1, 4);
            Op join = new Op(new User_function() {
                @Override
                public void Call(Object a, int from, Object b, int to, int count, Datatype type) {
                    Expect.that(type == ends && count == 1);
                    for (int i = 0; i <= 2; i += 2) Flavour.join(a, from + i, b, to + i, 1);
                }
            }, false);
            WORLD.Allreduce(out, 0, in = flavour.blank(3), 0, 1, ends, join);
            Flavour.holds(in, 123, -1, 789);
        }
    }

    private static void packing() {
        String[] words = {"warp", null, "weft"}, wordsBack = new String[4];
        Datatype ends = Datatype.Vector(2, 1, 2, MPI.DOUBLE);
        int size = 1 + SELF.Pack_size(1, ends) + SELF.Pack_size(3, words) + SELF.Pack_size(2, MPI.CHAR);
        byte[] packed = new byte[size], in = new byte[size];
        int end = SELF.Pack(new double[] {0, 1.5, 0, 2.5}, 1, 1, ends, packed, 1);
        end = SELF.Pack(words, 0, 3, MPI.OBJECT, packed, end);
        Expect.same(SELF.Pack("ab".toCharArray(), 0, 2, MPI.CHAR, packed, end), size);
        SELF.Sendrecv(packed, 0, size, MPI.PACKED, 0, 0, in, 0, size, MPI.PACKED, 0, 0);
        double[] numbers = new double[2];
        char[] letters = new char[2];
        end = SELF.Unpack(in, SELF.Unpack(in, 1, numbers, 0, 2, MPI.DOUBLE), wordsBack, 1, 3, MPI.OBJECT);
        Expect.same(SELF.Unpack(in, end, letters, 0, 2, MPI.CHAR), size);
        Expect.same(new Object[] {numbers, wordsBack, letters}, new Object[] {new double[] {1.5, 2.5},
            new String[] {null, "warp", null, "weft"}, "ab".toCharArray()});
        Expect.refused("outside the packed", () -> SELF.Pack(numbers, 0, 2, MPI.DOUBLE, packed, size - 15));
        Expect.refused("outside the packed", () -> SELF.Unpack(packed, -1, numbers, 0, 1, MPI.DOUBLE));
        Expect.refused("Pack_size(count, objects)", () -> SELF.Pack_size(1, MPI.OBJECT));
    }

    private static Object numbers(int kind, int... values) {
        Object array = Array.newInstance(CLASSES[kind], values.length);
        for (int i = 0; i < values.length; i++) Array.setByte(array, i, (byte) values[i]);
        return array;
    }

    /** In place, which staging allows. */
    private static void reduces(int kind, Datatype type, Op op, int[] mine, int... expected) {
        Object data = numbers(kind, mine);
        WORLD.Allreduce(data, 0, data, 0, mine.length / type.Size(), type, op);
        Expect.same(data, numbers(kind, expected));
    }

    private static void operations() {
        int rank = WORLD.Rank();
        int[] mine = {Expect.ints(3, -5, 6)[rank]}, pairs = {rank % 2 - 1, 9 - rank, -rank % 2, rank};
        Datatype[] pairTypes = {Datatype.Contiguous(2, MPI.BYTE), MPI.SHORT2, MPI.INT2, MPI.LONG2, MPI.FLOAT2,
            MPI.DOUBLE2};
        Op[] ops = {MPI.MAX, MPI.MIN, MPI.SUM, MPI.PROD, MPI.BAND, MPI.BOR, MPI.BXOR};
        int[] results = {6, -5, 4, -90, 3 & -5 & 6, 3 | -5 | 6, 3 ^ -5 ^ 6};
        for (int kind = 0; kind < NUMBERS.length; kind++) {
            for (int op = 0; op < (kind < 4 ? 7 : 4); op++) reduces(kind, NUMBERS[kind], ops[op], mine, results[op]);
            reduces(kind, pairTypes[kind], MPI.MINLOC, pairs, -1, 7, -1, 1);
            reduces(kind, pairTypes[kind], MPI.MAXLOC, pairs, 0, 8, 0, 0);
            reduces(kind, pairTypes[kind], MPI.SUM, pairs, -2, 24, -1, 3);
        }
        boolean[] flags = {true, rank > 0, false}, result = new boolean[9];
        Op[] logical = {MPI.LAND, MPI.LOR, MPI.LXOR};
        for (int i = 0; i < 3; i++) WORLD.Allreduce(flags, 0, result, 3 * i, 3, MPI.BOOLEAN, logical[i]);
        Expect.same(result, new boolean[] {true, false, false, true, true, false, true, false, false});
    }

    /** Every rank's call throws, with a cause exactly where the function has run. */
    private static void brokenFunction() {
        boolean[] hasRun = {false};
        Op broken = new Op(new User_function() {
            @Override
            public void Call(Object a, int from, Object b, int to, int count, Datatype type) {
                hasRun[0] = true;
                throw new IllegalStateException("broken");
            }
        }, true);
        for (Flavour flavour : Flavour.values()) {
            Object data = flavour.of(1);
            MPIException thrown = null;
            hasRun[0] = false;
            try {
                WORLD.Allreduce(data, 0, data, 0, 1, flavour.type(), broken);
            } catch (MPIException exception) {
                thrown = exception;
            }
            Expect.that(thrown != null);
            Expect.same(thrown.getCause() instanceof IllegalStateException, hasRun[0]);
            WORLD.Allreduce(hasRun, 0, hasRun, 0, 1, MPI.BOOLEAN, MPI.LOR);
            Expect.that(hasRun[0]);
        }
    }

    private static void insignificantDatatypes() {
        boolean isRoot = WORLD.Rank() == 0;
        Datatype type = isRoot ? MPI.INT : MPI.NULL;
        int[] all = new int[3], own = {WORLD.Rank() + 1};
        WORLD.Gather(own, 0, 1, MPI.INT, all, 0, 1, type, 0);
        WORLD.Scatterv(all, 0, Expect.ints(1, 1, 1), Expect.ints(2, 1, 0), type, own, 0, 1, MPI.INT, 0);
        Expect.same(own[0], 3 - WORLD.Rank());
        Expect.refused("MPI.NULL", () -> SELF.Gather(own, 0, 1, MPI.INT, all, 0, 1, MPI.NULL, 0));
    }

    private static void refusals() {
        int[] four = new int[4];
        int most = Integer.MAX_VALUE;
        Expect.refused("needs double[]", () -> SELF.Send(four, 0, 1, MPI.DOUBLE, 0, 0));
        Expect.refused("needs Object[]", () -> SELF.Irecv(four, 0, 1, MPI.OBJECT, 0, 0));
        Expect.refused("needs int[]", () -> SELF.Send(new int[1][1], 0, 1, MPI.INT, 0, 0));
        Expect.refused("needs byte[]", () -> SELF.Send(ByteBuffer.allocate(1), 0, 1, MPI.BYTE, 0, 0));
        Expect.refused("read-only",
                () -> SELF.Recv(ByteBuffer.allocateDirect(1).asReadOnlyBuffer(), 0, 1, MPI.BYTE, 0, 0));
        Expect.refused("buffer is null", () -> SELF.Recv(null, 0, 1, MPI.INT, 0, 0));
        Expect.refused("datatype is null", () -> SELF.Bcast(four, 0, 1, null, 0));
        Expect.refused("negative", () -> SELF.Send(four, 0, -1, MPI.INT, 0, 0));
        Expect.refused("outside the array", () -> SELF.Recv(four, most, most, MPI.INT, 0, 0));
        Expect.refused("outside the array", () -> WORLD.Allgather(four, 0, 2, MPI.INT, four, 0, 2, MPI.INT));
        Expect.refused("3 are needed",
                () -> WORLD.Allgatherv(four, 0, 1, MPI.INT, four, 0, Expect.ints(1), four, MPI.INT));
        Expect.refused("more than an int", () -> Datatype.Vector(most, most, most, MPI.INT2));
        Expect.refused("negative", () -> Datatype.Vector(0, -1, 1, MPI.INT));
        Expect.refused("cannot mix",
                () -> Datatype.Struct(Expect.ints(1, 1), four, new Datatype[] {MPI.INT, MPI.LONG}));
        Expect.refused("pairs", () -> SELF.Allreduce(four, 0, four, 0, 1, MPI.INT, MPI.MINLOC));
        Expect.refused("objects", () -> SELF.Allreduce(new String[1], 0, new String[1], 0, 1, MPI.OBJECT, MPI.SUM));
        Expect.refused("rank", () -> SELF.Isend(four, 0, 1, MPI.INT, 5, 0));
        Expect.refused("cannot be serialised", () -> SELF.Send(new Object[] {new Object()}, 0, 1, MPI.OBJECT, 0, 0));
        Expect.refused("another datatype",
                () -> SELF.Sendrecv(four, 0, 4, MPI.INT, 0, 0, new Object[4], 0, 4, MPI.OBJECT, 0, 0));
        Expect.refused("java.lang.String arrived",
                () -> SELF.Sendrecv(new String[] {""}, 0, 1, MPI.OBJECT, 0, 0, new Long[1], 0, 1, MPI.OBJECT, 0, 0));
    }
}
