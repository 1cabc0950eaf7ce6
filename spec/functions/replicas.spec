# Jobs with mpiexec --replicas.
include replica/replica.h

# Counts every replica. A rank's replicas all get the same answer.
Get_live_processes(count: out int) family=MPIX c_only -> count = replica_count_living()
