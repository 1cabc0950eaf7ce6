package mpi;

import static weft.Library.given;

import java.util.ArrayList;
import java.util.List;
import weft.Library;
import weft.Transfer;

/**
 * A nonblocking send or receive. Received data reaches the array when a Wait or Test reports it. A Test returns null
 * while there is nothing to report, and the calls on arrays pass over null and inactive entries.
 */
public class Request {
    /** Null while the request is inactive. */
    volatile Transfer transfer;

    Request(Transfer transfer) { this.transfer = transfer; }

    public boolean Is_null() { return transfer == null; }

    public Status Wait() {
        Transfer active = transfer;
        if (active == null) return new Status();
        try {
            return new Status(active.await());
        } finally {
            transfer = null;
        }
    }

    public Status Test() { return isReady(this) ? Wait() : null; }

    public void Cancel() {
        Transfer active = transfer;
        if (active == null) throw Library.failure("only an active request can be cancelled");
        active.cancel();
    }

    /** The operation goes on, but nothing will report its end. */
    public void Free() {
        Transfer active = transfer;
        transfer = null;
        if (active != null) active.abandon();
    }

    /** With no active request, the status has the index MPI.UNDEFINED. */
    public static Status Waitany(Request[] requests) { return any(requests, true); }
    public static Status Testany(Request[] requests) { return any(requests, false); }

    /** With no active request, Waitsome returns null and Testsome an empty array. */
    public static Status[] Waitsome(Request[] requests) { return some(requests, true); }
    public static Status[] Testsome(Request[] requests) { return some(requests, false); }

    /** If some fail, all are completed before the first error is thrown. */
    public static Status[] Waitall(Request[] requests) {
        Status[] statuses = new Status[given(requests, "the array of requests").length];
        MPIException first = null;
        for (int i = 0; i < requests.length; i++) {
            try {
                statuses[i] = transferOf(requests[i]) == null ? new Status() : collect(requests, i);
            } catch (MPIException failure) {
                if (first == null) first = failure;
                else first.addSuppressed(failure);
            }
        }
        if (first != null) throw first;
        return statuses;
    }

    public static Status[] Testall(Request[] requests) {
        for (Request request : given(requests, "the array of requests"))
            if (!isReady(request)) return null;
        return Waitall(requests);
    }

    private static Transfer transferOf(Request request) { return request == null ? null : request.transfer; }

    private static boolean isReady(Request request) {
        Transfer active = transferOf(request);
        return active == null || active.advance(false);
    }

    private static Status collect(Request[] requests, int index) {
        Status status = requests[index].Wait();
        status.index = index;
        return status;
    }

    private static Status any(Request[] requests, boolean wait) {
        Transfer[] transfers = new Transfer[given(requests, "the array of requests").length];
        boolean anyActive = false;
        for (int i = 0; i < requests.length; i++) anyActive |= (transfers[i] = transferOf(requests[i])) != null;
        if (!anyActive) return new Status();
        int index = Transfer.any(transfers, wait);
        return index < 0 ? null : collect(requests, index);
    }

    private static Status[] some(Request[] requests, boolean wait) {
        Status first = any(requests, wait);
        if (first == null) return new Status[0];
        if (first.index == Library.UNDEFINED) return wait ? null : new Status[0];
        List<Status> statuses = new ArrayList<>(List.of(first));
        for (int i = first.index + 1; i < requests.length; i++) {
            // One that has failed is left for the next call, whose exception then loses no other's status.
            Transfer active = transferOf(requests[i]);
            if (active != null && active.advance(false) && !active.hasFailed()) statuses.add(collect(requests, i));
        }
        return statuses.toArray(new Status[0]);
    }
}
