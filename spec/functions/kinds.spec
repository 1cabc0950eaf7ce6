# The kinds that more than one chapter uses. Their checks are in src/entry/check.h.

kind natural = int where check_not_negative(MPI_ERR_ARG)
kind natural_count = count where check_not_negative(MPI_ERR_COUNT)
kind committed_type = type where check_committed
kind hints = info or_null

# A buffer of (count, datatype), which it takes as arguments.
kind data = buffer where check_buffer

kind destination = int where check_destination(&comm->team)
kind source = int where check_source(&comm->team)
kind send_tag = int where check_not_negative(MPI_ERR_TAG)
kind receive_tag = int where check_receive_tag
