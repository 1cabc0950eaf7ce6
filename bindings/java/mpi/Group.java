package mpi;

import static weft.Library.given;

import weft.Library;
import weft.Members;

/** An ordered set of processes. The collector frees it; Free is optional. */
public class Group {
    private Members members;

    Group(Members members) { this.members = members; }

    static Members membersOf(Group group) {
        Members members = given(group, "the group").members;
        if (members == null) throw Library.failure("the group is MPI.GROUP_NULL, or has been freed");
        return members;
    }

    public int Size() { return membersOf(this).size(); }
    public int Rank() { return membersOf(this).rank(); }
    public Group Incl(int[] ranks) { return new Group(membersOf(this).select(ranks, true)); }
    public Group Excl(int[] ranks) { return new Group(membersOf(this).select(ranks, false)); }

    public static int Compare(Group a, Group b) { return membersOf(a).compare(membersOf(b)); }
    public static Group Union(Group a, Group b) { return new Group(membersOf(a).union(membersOf(b))); }
    public static Group Intersection(Group a, Group b) { return new Group(membersOf(a).intersection(membersOf(b))); }
    public static Group Difference(Group a, Group b) { return new Group(membersOf(a).difference(membersOf(b))); }

    /** Each range is a first rank, a last rank and a stride. */
    public Group Range_incl(int[][] ranges) { return new Group(membersOf(this).selectRanges(ranges, true)); }
    public Group Range_excl(int[][] ranges) { return new Group(membersOf(this).selectRanges(ranges, false)); }

    public static int[] Translate_ranks(Group from, int[] ranks, Group to) {
        return membersOf(from).translate(ranks, membersOf(to));
    }

    public void Free() {
        if (this != MPI.GROUP_EMPTY) members = null;
    }

    public void free() { Free(); }
}
