package weft;

import static weft.Library.given;

/** A group. */
public final class Members {
    public static final Members EMPTY = new Members(Handle.predefined("GROUP_EMPTY"));

    final Handle handle;

    private Members(Handle handle) { this.handle = handle; }
    Members(long group) { this(Handle.ofGroup(group)); }

    public int size() { return Native.groupSize(handle); }
    public int rank() { return Library.fromC(Native.groupRank(handle)); }
    public int compare(Members other) { return Library.likeness(Native.groupCompare(handle, other.handle)); }
    public Members union(Members other) { return new Members(Native.union(handle, other.handle)); }
    public Members intersection(Members other) { return new Members(Native.intersection(handle, other.handle)); }
    public Members difference(Members other) { return new Members(Native.difference(handle, other.handle)); }

    public Members select(int[] ranks, boolean keep) {
        return new Members(Native.select(handle, given(ranks, "the array of ranks").clone(), keep));
    }

    public Members selectRanges(int[][] ranges, boolean keep) {
        int[] triples = new int[3 * given(ranges, "the array of ranges").length];
        for (int i = 0; i < ranges.length; i++)
            System.arraycopy(Library.first(3, ranges[i], "a range"), 0, triples, 3 * i, 3);
        return new Members(Native.selectRanges(handle, triples, keep));
    }

    public int[] translate(int[] ranks, Members other) {
        int[] results = new int[given(ranks, "the array of ranks").length];
        Native.translate(handle, ranks.clone(), other.handle, results);
        for (int i = 0; i < results.length; i++) results[i] = Library.fromC(results[i]);
        return results;
    }
}
