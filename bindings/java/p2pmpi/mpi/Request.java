package p2pmpi.mpi;

import static weft.Library.given;

import weft.Transfer;

/** A nonblocking send or receive. Received data reaches the array when Wait or Test reports it. */
public class Request {
    private final Transfer transfer;

    Request(Transfer transfer) { this.transfer = transfer; }

    public Status Wait() { return new Status(transfer.await()); }

    /** Returns null until the operation has ended. */
    public Status Test() { return transfer.advance(false) ? Wait() : null; }

    public static Status[] Waitall(Request[] requests) {
        Status[] statuses = new Status[given(requests, "the array of requests").length];
        for (int i = 0; i < requests.length; i++) statuses[i] = requests[i] == null ? new Status() : requests[i].Wait();
        return statuses;
    }
}
