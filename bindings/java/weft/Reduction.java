package weft;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** One call of a reducing collective. The C library runs it, and calls back if the operation is Java's. */
public final class Reduction {
    /** messages.c has the same order. */
    enum Form { REDUCE, ALLREDUCE, SCAN, REDUCE_SCATTER }

    /** The calls that C may call back for, by the datatype that each has made for itself. */
    private static final Map<Long, Reduction> RUNNING = new ConcurrentHashMap<>();
    private static long javaOperator;

    private final Channel channel;
    private final Slice mine;
    private final Operator operator;
    private final boolean inJava;
    private volatile Throwable thrown;

    public Reduction(Channel channel, Slice mine, Operator operator) {
        this.channel = channel;
        this.mine = mine;
        this.operator = operator;
        inJava = operator.needsJava(mine.layout);
    }

    public void reduce(Object buffer, int offset, int root) {
        run(Form.REDUCE, result(buffer, offset, channel.rank() == root), null, root);
    }

    public void allreduce(Object buffer, int offset) { run(Form.ALLREDUCE, result(buffer, offset, true), null, 0); }
    public void scan(Object buffer, int offset) { run(Form.SCAN, result(buffer, offset, true), null, 0); }

    public static void reduceScatter(Channel channel, Object out, int outOffset, Object in, int inOffset, int[] counts,
            Item type, Operator operator) {
        int[] shares = Library.first(channel.size(), counts, "the array of counts");
        new Reduction(channel, new Slice(out, outOffset, Blocks.total(shares), type), operator)
                .run(Form.REDUCE_SCATTER, new Slice(in, inOffset, shares[channel.rank()], type), shares, 0);
    }

    private Slice result(Object buffer, int offset, boolean isSignificant) {
        return new Slice(isSignificant ? buffer : null, offset, isSignificant ? mine.count : 0, mine.layout);
    }

    private void run(Form form, Slice result, int[] shares, int root) {
        long comm = channel.team();
        if (mine.kind.isObject()) {
            new ObjectReduction(channel, mine, this::combine).run(form, result, shares, root);
            throwIfFunctionDid();
            return;
        }
        // A predefined operation works on elements, and any other on whole items.
        boolean byItems = (inJava || operator.locates()) && mine.elements > 0;
        int count = byItems ? mine.count : mine.elements;
        if (shares != null && !byItems)
            for (int i = 0; i < shares.length; i++) shares[i] *= mine.layout.size();
        long type = inJava ? enlist() : operator.locates() ? mine.kind.pairType : mine.wireType();
        try (Stage from = Stage.toSendBeside(mine, result); Stage to = Stage.toReceive(result)) {
            Native.reduce(form.ordinal(), from.address, to.address, count, shares, type,
                    inJava ? javaOperator() : operator.handle, root, comm);
            if (inJava) throwIfFunctionDid();
            to.deliver();
        } finally {
            if (inJava) {
                RUNNING.remove(type);
                Native.freeType(type);
            }
        }
    }

    private long enlist() {
        int size = mine.layout.size();
        long type = Native.finishType(Native.vectorType(1, size, 0, mine.kind.type), 0, (long) size * mine.kind.width);
        RUNNING.put(type, this);
        return type;
    }

    private static synchronized long javaOperator() {
        return javaOperator != 0 ? javaOperator : (javaOperator = Native.javaOperator());
    }

    static synchronized void close() {
        if (javaOperator != 0) Native.freeOperator(javaOperator);
    }

    /** What the function throws waits until the collective has ended, since the other ranks depend on this one. */
    private void combine(Slice in, Slice inout) {
        try {
            operator.combine(in, inout);
        } catch (Throwable throwable) {
            thrown = throwable;
        }
    }

    /** Collective, since a rank where nothing was thrown may still have got a wrong result from one where it was. */
    private void throwIfFunctionDid() {
        byte[] anywhere = {(byte) (thrown != null ? 1 : 0)};
        new Reduction(channel, Slice.of(anywhere), new Operator("MAX")).allreduce(anywhere, 0);
        if (thrown != null) throw Library.failure("the user function threw " + thrown, thrown);
        if (anywhere[0] != 0) throw Library.failure("the user function threw an exception on another rank");
    }

    /** Nothing may be thrown through the C library, not even for lack of memory. */
    static void combineStaged(long in, long inout, int count, long type) {
        Reduction reduction = RUNNING.get(type);
        try {
            Slice left = reduction.mine.scratch(count), right = reduction.mine.scratch(count);
            left.copyFrom(in, left.bytes());
            right.copyFrom(inout, right.bytes());
            reduction.operator.combine(left, right);
            right.copyTo(inout);
        } catch (Throwable throwable) {
            reduction.thrown = throwable;
        }
    }
}
