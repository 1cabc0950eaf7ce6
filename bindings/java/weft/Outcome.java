package weft;

/** A status, as report() in messages.c writes it. */
public final class Outcome {
    private static final int SOURCE = 0, TAG = 1, BYTES = 2, CANCELLED = 3, ERROR = 4;

    final long[] fields = {Library.ANY_SOURCE, Library.ANY_TAG, 0, 0, 0};

    public int source() { return (int) fields[SOURCE]; }
    public int tag() { return (int) fields[TAG]; }
    public boolean isCancelled() { return fields[CANCELLED] != 0; }
    long bytes() { return fields[BYTES]; }
    int error() { return (int) fields[ERROR]; }

    public int elements(Item type) {
        Kind kind = Item.layoutOf(type).kind();
        return kind.isObject() ? whole(Math.max(bytes() - ObjectMessage.HEADER, 0), 1) : whole(bytes(), kind.width);
    }

    public int items(Item type) {
        int elements = elements(type), size = type.Size();
        if (size == 0) return 0;
        return elements == Library.UNDEFINED ? elements : whole(elements, size);
    }

    private static int whole(long amount, int unit) {
        return amount % unit == 0 && amount / unit <= Integer.MAX_VALUE ? (int) (amount / unit) : Library.UNDEFINED;
    }
}
