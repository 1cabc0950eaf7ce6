# Jobs with mpiexec --replicas.
include comm/comm.h p2p/replicated.h

# Counts every replica of the local group's ranks. A rank's replicas all get the same answer.
Comm_live_processes(comm: comm, count: out int) family=MPIX c_only
    -> count = team_count_living(comm_local_team(comm))
