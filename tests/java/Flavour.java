import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** The ways to hold numbers in a buffer, so that one test serves them all. Unset elements read as -1. */
enum Flavour {
    ARRAY, OBJECTS, DIRECT;

    Object of(int... values) {
        if (this == ARRAY) return values.clone();
        if (this == OBJECTS) return Arrays.stream(values).boxed().toArray(Integer[]::new);
        ByteBuffer direct = ByteBuffer.allocateDirect(4 * values.length).order(ByteOrder.nativeOrder());
        direct.asIntBuffer().put(values);
        return direct;
    }

    Object blank(int length) { return of(Expect.table(length, i -> -1)); }
    mpi.Datatype type() { return this == OBJECTS ? mpi.MPI.OBJECT : mpi.MPI.INT; }

    static int[] values(Object buffer) {
        if (buffer instanceof ByteBuffer direct) return Expect.table(direct.capacity() / 4, i -> direct.getInt(4 * i));
        return buffer instanceof Integer[] boxes ? Expect.table(boxes.length, i -> unbox(boxes[i])) : (int[]) buffer;
    }

    private static int unbox(Integer box) { return box == null ? -1 : box; }

    static void holds(Object buffer, int... expected) { Expect.same(values(buffer), expected); }

    /** Joins decimal digits, which is associative but does not commute. */
    static void join(Object in, int inOffset, Object inout, int inoutOffset, int count) {
        for (int i = 0; i < count; i++) {
            int joined = Integer.parseInt(values(in)[inOffset + i] + "" + values(inout)[inoutOffset + i]);
            java.lang.reflect.Array.set(inout, inoutOffset + i, joined);
        }
    }
}
