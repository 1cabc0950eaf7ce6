import java.util.stream.IntStream;
import mpi.Comm;
import mpi.Datatype;
import mpi.MPI;
import mpi.Request;
import mpi.Status;

/** Blocking calls on arrays that the library copies piece by piece. Each rank sends to the next one in a ring. */
final class LongArrayChecks {
    private static final int THRESHOLD = (16 << 10) / Integer.BYTES, MARGIN = 5;

    private final Comm world = MPI.COMM_WORLD;
    private final int rank = world.Rank(), next = (rank + 1) % 3, previous = (rank + 2) % 3;

    void run() throws InterruptedException {
        for (int count : Expect.ints(0, 1, THRESHOLD - 1, THRESHOLD, THRESHOLD + 1, 32_769, 100_003))
            for (int room : Expect.ints(count, count + THRESHOLD)) ring(count, room, 0);
        singleByte();
        truncation();
        threadsThatPackAndCollect();
    }

    /** The elements that a rank sends, at an offset in an array that is otherwise zero. */
    private static int[] message(int source, int offset, int count, int room) {
        return Expect.table(offset + room + MARGIN,
                i -> i >= offset && i < offset + count ? ~(i - offset) * 3 + source : 0);
    }

    private void check(int[] in, Status status, int count, int room, int tag) {
        Expect.same(in, message(previous, 3, count, room));
        Expect.same(Expect.ints(status.source, status.tag, status.Get_count(MPI.INT)),
                Expect.ints(previous, tag, count));
    }

    private void ring(int count, int room, int tag) {
        int[] out = message(rank, 1, count, count), in = new int[3 + room + MARGIN];
        if (rank == 0) world.Send(out, 1, count, MPI.INT, next, tag);
        check(in, world.Recv(in, 3, room, MPI.INT, MPI.ANY_SOURCE, tag), count, room, tag);
        if (rank != 0) world.Ssend(out, 1, count, MPI.INT, next, tag);

        in = new int[in.length];
        Status status = world.Sendrecv(out, 1, count, MPI.INT, next, tag, in, 3, room, MPI.INT, previous, tag);
        check(in, status, count, room, tag);

        in = new int[in.length];
        Request request = world.Irecv(in, 3, room, MPI.INT, previous, tag);
        world.Send(out, 1, count, MPI.INT, next, tag);
        check(in, request.Wait(), count, room, tag);

        in = new int[in.length];
        request = world.Isend(out, 1, count, MPI.INT, next, tag);
        check(in, world.Recv(in, 3, room, MPI.INT, previous, tag), count, room, tag);
        request.Wait();
    }

    private void singleByte() {
        byte[] in = new byte[1 << 16], expected = new byte[in.length];
        expected[1] = 7;
        world.Sendrecv(expected, 1, 1, MPI.BYTE, next, 0, in, 1, in.length - 1, MPI.BYTE, previous, 0);
        Expect.same(in, expected);
    }

    private void truncation() {
        int room = 40_001;
        int[] out = message(rank, 0, 2 * room, 2 * room), in = new int[3 + room + MARGIN];
        Request request = world.Isend(out, 0, 2 * room, MPI.INT, next, 0);
        Expect.refused("truncated", () -> world.Recv(in, 3, room, MPI.INT, previous, 0));
        request.Wait();
        Expect.same(in, message(previous, 3, room, room));
        Expect.refused("rank", () -> world.Send(out, 0, room, MPI.INT, 3, 0));
    }

    /** Each thread moves the others' pieces, while one more pins arrays to pack them and all make garbage. */
    private void threadsThatPackAndCollect() throws InterruptedException {
        boolean[] passed = new boolean[2];
        Thread[] workers = IntStream.range(0, passed.length).mapToObj(i -> new Thread(() -> {
            for (int round = 0; round < 8; round++) ring(50_000 + round, 60_000, i + 1);
            passed[i] = true;
        })).toArray(Thread[]::new);
        for (Thread worker : workers) worker.start();
        Datatype evens = Datatype.Vector(2000, 1, 2, MPI.INT);
        int[] all = Expect.table(4000, i -> i), expected = Expect.table(2000, i -> 2 * i);
        for (int round = 0; round < 500; round++) {
            int[] in = new int[expected.length];
            world.Sendrecv(all, 0, 1, evens, rank, 9, in, 0, in.length, MPI.INT, rank, 9);
            Expect.same(in, expected);
        }
        for (Thread worker : workers) worker.join();
        Expect.same(passed, new boolean[] {true, true});
    }
}
