import java.nio.ByteBuffer;
import mpi.Comm;
import mpi.Datatype;
import mpi.MPI;
import mpi.Prequest;
import mpi.Request;
import mpi.Status;

/** Point-to-point calls of the package mpi. Each rank sends to the next one in a ring. */
final class MessageChecks {
    private final Comm world = MPI.COMM_WORLD;
    private final int rank = world.Rank(), next = (rank + 1) % 3, previous = (rank + 2) % 3;
    private final Flavour flavour;
    private final Datatype type;
    private final Object out;

    MessageChecks(Flavour flavour) {
        this.flavour = flavour;
        type = flavour.type();
        out = flavour.of(0, rank, 7);
    }

    void run() {
        modes();
        exchanges();
        probes();
        severalRequests();
        longMessages();
        endings();
    }

    private void checkArrival(Object in, Status status, int tag) {
        Flavour.holds(in, -1, -1, previous, 7, -1);
        Expect.same(Expect.ints(status.source, status.tag, status.Get_count(type), status.Get_elements(type)),
                Expect.ints(previous, tag, 2, 2));
        Expect.that(!status.Test_cancelled());
    }

    /** The receive is posted first, as a ready send needs. */
    private void delivers(Runnable send) {
        Object in = flavour.blank(5);
        Request request = world.Irecv(in, 2, 3, type, MPI.ANY_SOURCE, MPI.ANY_TAG);
        Expect.that(request.Test() == null && !request.Is_null());
        world.Barrier();
        send.run();
        checkArrival(in, request.Wait(), 5);
        Expect.that(request.Is_null());
    }

    private void modes() {
        byte[] space = new byte[4 * (64 + MPI.BSEND_OVERHEAD)];
        if (flavour == Flavour.DIRECT) MPI.Buffer_attach(ByteBuffer.wrap(space));
        else MPI.Buffer_attach(space);
        delivers(() -> world.Send(out, 1, 2, type, next, 5));
        delivers(() -> world.Ssend(out, 1, 2, type, next, 5));
        delivers(() -> world.Bsend(out, 1, 2, type, next, 5));
        delivers(() -> world.Rsend(out, 1, 2, type, next, 5));
        delivers(() -> world.Isend(out, 1, 2, type, next, 5).Wait());
        delivers(() -> world.Issend(out, 1, 2, type, next, 5).Wait());
        delivers(() -> world.Ibsend(out, 1, 2, type, next, 5).Wait());
        delivers(() -> world.Irsend(out, 1, 2, type, next, 5).Wait());
        delivers(() -> world.Issend(out, 1, 2, type, next, 5).Free());
        for (Prequest send : new Prequest[] {world.Send_init(out, 1, 2, type, next, 5),
                world.Ssend_init(out, 1, 2, type, next, 5), world.Bsend_init(out, 1, 2, type, next, 5),
                world.Rsend_init(out, 1, 2, type, next, 5)}) {
            for (int i = 0; i < 2; i++)
                delivers(() -> {
                    send.Start();
                    Expect.refused("still active", send::Start);
                    send.Wait();
                });
            Expect.that(!send.Is_null());
            send.Free();
            Expect.refused("freed", send::Start);
        }
        Expect.that(MPI.Buffer_detach() == (flavour == Flavour.DIRECT ? null : space));
        Expect.refused("buffer", () -> world.Bsend(out, 1, 2, type, next, 5));
    }

    private void exchanges() {
        Object in = flavour.blank(5);
        checkArrival(in, world.Sendrecv(out, 1, 2, type, next, 1, in, 2, 3, type, previous, 1), 1);
        in = flavour.of(-1, -1, rank, 7, -1);
        checkArrival(in, world.Sendrecv_replace(in, 2, 2, type, next, 2, previous, 2), 2);
        Status nothing = world.Sendrecv(out, 1, 2, type, MPI.PROC_NULL, 1, in, 0, 2, type, MPI.PROC_NULL, 1);
        Expect.that(nothing.source == MPI.PROC_NULL && nothing.Get_count(type) == 0);
        in = flavour.blank(5);
        Prequest[] both = {world.Recv_init(in, 2, 3, type, previous, 3), world.Send_init(out, 1, 2, type, next, 3)};
        Prequest.Startall(both);
        checkArrival(in, Request.Waitall(both)[0], 3);
    }

    private void probes() {
        Request send = world.Issend(out, 1, 2, type, next, 4);
        Expect.that(world.Iprobe(previous, 99) == null && send.Test() == null);
        Expect.same(world.Probe(MPI.ANY_SOURCE, 4).Get_count(type), 2);
        Expect.same(world.Iprobe(previous, MPI.ANY_TAG).tag, 4);
        world.Barrier();
        Object in = flavour.blank(5);
        checkArrival(in, world.Recv(in, 2, 3, type, previous, 4), 4);
        while (send.Test() == null) Thread.yield();
    }

    private void severalRequests() {
        Object in = flavour.blank(4);
        Request[] requests = {MPI.REQUEST_NULL, null, null, null, null, null};
        for (int i = 0; i < 4; i++) requests[i + 2] = world.Irecv(in, i, 1, type, rank, i);
        Expect.that(Request.Testany(requests) == null && Request.Testsome(requests).length == 0);
        world.Send(out, 2, 1, type, rank, 2);
        Expect.that(Request.Testall(requests) == null);
        Expect.same(Request.Waitany(requests).index, 4);
        Flavour.holds(in, -1, -1, 7, -1);
        world.Send(out, 1, 1, type, rank, 0);
        Expect.same(Request.Waitsome(requests)[0].index, 2);
        world.Send(out, 0, 1, type, rank, 1);
        world.Send(out, 2, 1, type, rank, 3);
        Status[] all;
        while ((all = Request.Testall(requests)) == null) Thread.yield();
        Expect.that(all[5].tag == 3 && all[0].tag == MPI.ANY_TAG);
        Flavour.holds(in, rank, 0, 7, 7);
        Expect.that(Request.Waitany(requests).index == MPI.UNDEFINED && Request.Waitsome(requests) == null);
        Expect.same(Request.Testsome(requests).length, 0);
    }

    /** Every rank sends before it completes its receive, and the collector moves the arrays meanwhile. */
    private void longMessages() {
        int length = 20_000;
        Object in = flavour.blank(length);
        Request request = world.Irecv(in, 0, length, type, previous, 6);
        System.gc();
        world.Send(flavour.of(Expect.table(length, i -> i + rank)), 0, length, type, next, 6);
        request.Wait();
        Flavour.holds(in, Expect.table(length, i -> i + previous));
        world.Sendrecv_replace(in, 0, length, type, previous, 6, next, 6);
        Flavour.holds(in, Expect.table(length, i -> i + rank));
        world.Sendrecv(in, 0, length - 1, type, next, 6, in, 1, length - 1, type, previous, 6);
        Flavour.holds(in, Expect.table(length, i -> i == 0 ? rank : i - 1 + previous));
    }

    private void endings() {
        Object in = flavour.blank(2);
        for (Request request : new Request[] {world.Irecv(in, 0, 2, type, previous, 8),
                world.Issend(out, 1, 2, type, rank, 9)}) {
            request.Cancel();
            Expect.that(request.Wait().Test_cancelled());
        }
        Flavour.holds(in, -1, -1);
        world.Send(out, 0, 3, type, next, 7);
        world.Send(out, 0, 3, type, next, 7);
        Expect.refused("truncated", () -> world.Recv(in, 0, 1, type, previous, 7));
        Expect.refused("truncated", world.Irecv(in, 0, 1, type, previous, 7)::Wait);
        Expect.same(Flavour.values(in)[1], -1);
        world.Barrier();
    }
}
