# User-level failure mitigation.
include fault/fault.h

Comm_revoke(comm: comm) family=MPIX -> fault_revoke
Comm_is_revoked(comm: comm, flag: out logical) family=MPIX -> fault_is_revoked

Comm_get_failed(comm: comm, failedgrp: out group) family=MPIX -> fault_get_failed
Comm_ack_failed(comm: comm, num_to_ack: natural, num_acked: out int) family=MPIX -> fault_acknowledge
Comm_failure_ack(comm: comm) family=MPIX -> fault_acknowledge(comm, INT32_MAX, NULL)
Comm_failure_get_acked(comm: comm, failedgrp: out group) family=MPIX -> fault_get_acknowledged

Comm_agree(comm: comm, flag: inout int) family=MPIX -> fault_agree(comm, flag, NULL)
Comm_iagree(comm: comm, flag: inout int, request: out request) family=MPIX -> fault_agree
Comm_shrink(comm: comm, newcomm: out comm) family=MPIX -> fault_shrink(comm, newcomm, NULL)
Comm_ishrink(comm: comm, newcomm: out comm, request: out request) family=MPIX -> fault_shrink
