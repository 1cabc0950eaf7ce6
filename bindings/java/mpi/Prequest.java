package mpi;

import static weft.Library.given;

import java.util.function.Supplier;
import weft.Library;
import weft.Transfer;

/** A send or receive that can be started again and again. Each start reads the array anew. */
public class Prequest extends Request {
    /** Null once the request is freed. */
    private Supplier<Transfer> starter;

    Prequest(Supplier<Transfer> starter) {
        super(null);
        this.starter = starter;
    }

    public void Start() {
        if (starter == null) throw Library.failure("the request has been freed");
        if (transfer != null) throw Library.failure("the request is still active; complete it with Wait or Test first");
        transfer = starter.get();
    }

    public static void Startall(Prequest[] requests) {
        for (Prequest request : given(requests, "the array of requests")) given(request, "a request").Start();
    }

    @Override
    public boolean Is_null() { return starter == null; }

    @Override
    public void Free() {
        starter = null;
        super.Free();
    }
}
