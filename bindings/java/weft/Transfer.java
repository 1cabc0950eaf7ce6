package weft;

import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/** A send or receive under way. It may take several C requests, one after another. */
public class Transfer {
    private static final long NO_REQUEST = Native.predefined("REQUEST_NULL");
    /** Transfers that the program will not wait for. */
    private static final Queue<Transfer> ABANDONED = new ConcurrentLinkedQueue<>();

    /** The C request, or 0 once all is done. */
    private volatile long request;
    private Stage stage;
    private boolean receives;
    private Outcome outcome;
    private RuntimeException failure;

    Transfer() {}

    /** The transfer owns the stage from now on. */
    final Transfer send(Mode mode, Stage staged, Slice data, int dest, int tag, long comm) {
        try {
            request = Native.startSend(mode.ordinal(), staged.address, data.elements, data.wireType(), dest, tag, comm);
        } catch (RuntimeException refused) {
            staged.close();
            throw refused;
        }
        stage = staged;
        // Programs often drop the request of a send. A short one has ended by now, and so leaves nothing behind.
        if (mode != Mode.SYNCHRONOUS) advance(false);
        return this;
    }

    final Transfer receive(Slice data, int source, int tag, long comm) {
        Stage staged = Stage.toReceive(data);
        try {
            request = Native.startReceive(staged.address, data.elements, data.wireType(), source, tag, comm);
        } catch (RuntimeException refused) {
            staged.close();
            throw refused;
        }
        stage = staged;
        receives = true;
        return this;
    }

    /** A C request has ended and its data is delivered. This may start another. */
    void stepEnded(Outcome step) {
        if (step.error() != 0) Native.raise(step.error());
    }

    private synchronized void endStep(long ended, Outcome step) {
        if (request != ended) return;
        request = 0;
        if (outcome == null) outcome = step;
        try {
            try (Stage staged = stage) {
                if (receives && !step.isCancelled()) staged.deliver(step.bytes());
            }
            stepEnded(step);
        } catch (RuntimeException exception) {
            failure = exception;
        }
    }

    /** Returns whether the transfer has ended. An error is kept for await to throw. */
    public final synchronized boolean advance(boolean wait) {
        while (request != 0) {
            Outcome step = new Outcome();
            if (Native.completeAny(new long[] {request}, wait, step.fields) < 0) return false;
            endStep(request, step);
        }
        return true;
    }

    public final synchronized boolean hasFailed() { return failure != null; }

    public final synchronized Outcome await() {
        advance(true);
        if (failure != null) throw failure;
        return outcome;
    }

    /** Returns the index of a transfer that has ended, or -1. Nulls are passed over. */
    public static int any(Transfer[] transfers, boolean wait) {
        long[] requests = new long[transfers.length];
        for (;;) {
            for (int i = 0; i < transfers.length; i++) {
                requests[i] = transfers[i] == null ? NO_REQUEST : transfers[i].request;
                if (requests[i] == 0) return i;
            }
            Outcome step = new Outcome();
            int index = Native.completeAny(requests, wait, step.fields);
            if (index < 0) return -1;
            transfers[index].endStep(requests[index], step);
        }
    }

    /** Only the first step can be cancelled: once that has ended, the message is matched. */
    public final void cancel() {
        long current = request;
        if (current != 0 && outcome == null) Native.cancel(current);
    }

    /** Each call also looks at two older ones, so that those which have ended do not pile up. */
    public final void abandon() {
        for (int i = 0; i < 2; i++) {
            Transfer oldest = ABANDONED.poll();
            if (oldest != null && !oldest.advance(false)) ABANDONED.add(oldest);
        }
        if (request != 0) ABANDONED.add(this);
    }

    /** MPI_Finalize sees freed requests to their end. */
    static void leaveAbandonedToLibrary() {
        for (Transfer transfer; (transfer = ABANDONED.poll()) != null; )
            if (!transfer.advance(false)) Native.freeRequest(transfer.request);
    }
}
