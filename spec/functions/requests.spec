# Requests and statuses. Where the core nulls a handle itself, it is given the program's own: NAME_given.
include p2p/calls.h

kind list_length = int where check_not_negative(MPI_ERR_COUNT)
group requests = count: list_length, array_of_requests: inout request[count] or_null
group some_requests = incount: list_length, array_of_requests: inout request[incount] or_null
group some_results = outcount: out int, array_of_indices: out index[incount], array_of_statuses: out status[incount]

Wait(request: inout request or_null, status: out status) hot lock=request
    -> complete_one(COMPLETION_WAIT, request_given, NULL, status)
Test(request: inout request or_null, flag: out logical, status: out status) hot lock=request
    -> complete_one(COMPLETION_TEST, request_given, flag, status)
Request_get_status(request: request or_null, flag: out logical, status: out status) lock=request
    -> complete_one(COMPLETION_PEEK, &request_given, flag, status)

Waitall(@requests, array_of_statuses: out status[count]) hot lock=request
    -> complete_all(COMPLETION_WAIT, count, array_of_requests, NULL, array_of_statuses)
Testall(@requests, flag: out logical, array_of_statuses: out status[count]) hot lock=request
    -> complete_all(COMPLETION_TEST, count, array_of_requests, flag, array_of_statuses)
Request_get_status_all(count: list_length, array_of_requests: request[count] or_null, flag: out logical,
        array_of_statuses: out status[count]) lock=request
    -> complete_all(COMPLETION_PEEK, count, (MPI_Request *)array_of_requests, flag, array_of_statuses)

Waitany(@requests, indx: out index, status: out status) hot lock=request
    -> complete_any(COMPLETION_WAIT, count, array_of_requests, indx, NULL, status)
Testany(@requests, indx: out index, flag: out logical, status: out status) hot lock=request
    -> complete_any(COMPLETION_TEST, count, array_of_requests, indx, flag, status)
Request_get_status_any(count: list_length, array_of_requests: request[count] or_null, indx: out index,
        flag: out logical, status: out status) lock=request
    -> complete_any(COMPLETION_PEEK, count, (MPI_Request *)array_of_requests, indx, flag, status)

Waitsome(@some_requests, @some_results) hot lock=request
    -> complete_some(COMPLETION_WAIT, incount, array_of_requests, outcount, array_of_indices, array_of_statuses)
Testsome(@some_requests, @some_results) hot lock=request
    -> complete_some(COMPLETION_TEST, incount, array_of_requests, outcount, array_of_indices, array_of_statuses)
Request_get_status_some(incount: list_length, array_of_requests: request[incount] or_null, @some_results) lock=request
    -> complete_some(COMPLETION_PEEK, incount, (MPI_Request *)array_of_requests, outcount, array_of_indices,
                     array_of_statuses)

Start(request: inout request) hot lock=request -> request_start(*request)
Startall(count: list_length, array_of_requests: inout request[count]) hot lock=request -> request_start_all
Cancel(request: inout request) lock=request -> request_cancel(*request)
Request_free(request: inout request) hot lock=request -> request_free

kind request_query_function = c "MPI_Grequest_query_function *"
kind request_free_function = c "MPI_Grequest_free_function *"
kind request_cancel_function = c "MPI_Grequest_cancel_function *"

Grequest_start(query_fn: request_query_function, free_fn: request_free_function, cancel_fn: request_cancel_function,
        extra_state: pointer, request: out request)
    -> generalized_start
Grequest_complete(request: request) lock=request -> generalized_complete

Test_cancelled(status: status, flag: out logical) lock=any -> flag = status_is_cancelled(status)
Status_get_source(status: status, source: out int) -> source = status->MPI_SOURCE
Status_get_tag(status: status, tag: out int) -> tag = status->MPI_TAG
Status_get_error(status: status, err: out int) -> err = status->MPI_ERROR
Status_set_source(status: inout status, source: int) -> status_set_field(&status->MPI_SOURCE, source)
Status_set_tag(status: inout status, tag: int) -> status_set_field(&status->MPI_TAG, tag)
Status_set_error(status: inout status, err: int) -> status_set_field(&status->MPI_ERROR, err)
Status_set_cancelled(status: inout status, flag: logical) -> status_set_cancelled
