package weft;

import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.Map;

/** Native memory. Long pieces are kept for reuse, because touching fresh pages costs more than a message does. */
final class Pool {
    private static final long SHORTEST_KEPT = 16 << 10, MOST_KEPT = 256 << 20;
    private static final Map<Long, ArrayDeque<Long>> SPARE = new HashMap<>();
    private static long kept;

    private Pool() {}

    static long allocate(long bytes) {
        long memory = Native.allocate(bytes);
        if (memory == 0) throw Library.failure("out of native memory for a buffer of " + bytes + " bytes");
        return memory;
    }

    private static boolean isKept(long bytes) { return bytes >= SHORTEST_KEPT && bytes <= MOST_KEPT; }
    private static long roundUp(long bytes) { return Long.highestOneBit(bytes - 1) * 2; }

    static long take(long bytes) { return isKept(bytes) ? reuse(roundUp(bytes)) : allocate(bytes); }

    static void give(long memory, long bytes) {
        if (isKept(bytes)) keep(memory, roundUp(bytes));
        else Native.free(memory);
    }

    private static synchronized long reuse(long size) {
        ArrayDeque<Long> spare = SPARE.get(size);
        if (spare == null || spare.isEmpty()) return allocate(size);
        kept -= size;
        return spare.pop();
    }

    /** A full pool starts afresh, so that it follows the sizes that the program uses now. */
    private static synchronized void keep(long memory, long size) {
        if (kept + size > MOST_KEPT) {
            SPARE.values().forEach(spare -> spare.forEach(Native::free));
            SPARE.clear();
            kept = 0;
        }
        if (!SPARE.containsKey(size)) SPARE.put(size, new ArrayDeque<>());
        SPARE.get(size).push(memory);
        kept += size;
    }
}
