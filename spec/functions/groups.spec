include comm/group.h

kind rank_ranges = c "int %s[][3]"

Group_size(group: group, size: out int) -> size = group->size
Group_rank(group: group, rank: out int) -> rank = group->rank
Group_compare(group1: group, group2: group, result: out int) -> result = group_compare(group1, group2)
Group_translate_ranks(group1: group, n: natural, ranks1: int[n], group2: group, ranks2: out int[n])
    -> group_translate

Group_union(group1: group, group2: group, newgroup: out group) -> group_union
Group_intersection(group1: group, group2: group, newgroup: out group) -> group_intersection
Group_difference(group1: group, group2: group, newgroup: out group) -> group_difference

Group_incl(group: group, n: natural, ranks: int[n], newgroup: out group)
    -> group_select(group, SELECT_LISTED, n, ranks, newgroup)
Group_excl(group: group, n: natural, ranks: int[n], newgroup: out group)
    -> group_select(group, SELECT_OTHERS, n, ranks, newgroup)
Group_range_incl(group: group, n: natural, ranges: rank_ranges, newgroup: out group)
    -> group_select_ranges(group, SELECT_LISTED, n, ranges, newgroup)
Group_range_excl(group: group, n: natural, ranges: rank_ranges, newgroup: out group)
    -> group_select_ranges(group, SELECT_OTHERS, n, ranges, newgroup)

Group_free(group: inout group) -> group_free
