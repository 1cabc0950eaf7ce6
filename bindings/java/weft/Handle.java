package weft;

import java.lang.ref.PhantomReference;
import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * A C datatype or group that is freed once Java has dropped it. The thread that makes the next one does that, since
 * a cleaner thread would cost a single-threaded program the library's cheap lock.
 */
final class Handle {
    private static final ReferenceQueue<Handle> DROPPED = new ReferenceQueue<>();
    private static final Set<Remains> WATCHED = ConcurrentHashMap.newKeySet();

    final long value;

    private static final class Remains extends PhantomReference<Handle> {
        final long value;
        final boolean isType;

        Remains(Handle handle, boolean isType) {
            super(handle, DROPPED);
            this.value = handle.value;
            this.isType = isType;
        }

        void free() {
            if (!WATCHED.remove(this)) return;
            if (isType) Native.freeType(value);
            else Native.freeGroup(value);
        }
    }

    private Handle(long value) { this.value = value; }

    static Handle predefined(String name) { return new Handle(Native.predefined(name)); }
    static Handle ofType(long value) { return watched(value, true); }
    static Handle ofGroup(long value) { return watched(value, false); }

    static void freeAll() { WATCHED.forEach(Remains::free); }

    private static Handle watched(long value, boolean isType) {
        for (Reference<?> dropped; (dropped = DROPPED.poll()) != null; ) ((Remains) dropped).free();
        Handle handle = new Handle(value);
        WATCHED.add(new Remains(handle, isType));
        return handle;
    }
}
