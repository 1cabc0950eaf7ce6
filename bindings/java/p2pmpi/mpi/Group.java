package p2pmpi.mpi;

import static weft.Library.given;

import weft.Members;

/** An ordered set of processes. */
public class Group {
    private final Members members;

    Group(Members members) { this.members = members; }

    static Members membersOf(Group group) { return given(group, "the group").members; }

    public int Size() { return members.size(); }
    public int Rank() { return members.rank(); }
    public Group Incl(int[] ranks) { return new Group(members.select(ranks, true)); }
    public Group Excl(int[] ranks) { return new Group(members.select(ranks, false)); }

    public static int Compare(Group a, Group b) { return membersOf(a).compare(membersOf(b)); }
    public static Group Union(Group a, Group b) { return new Group(membersOf(a).union(membersOf(b))); }
    public static Group Intersection(Group a, Group b) { return new Group(membersOf(a).intersection(membersOf(b))); }
    public static Group Difference(Group a, Group b) { return new Group(membersOf(a).difference(membersOf(b))); }
}
