# One-sided communication.
include object/error.h rma/access.h

kind win_copy_function = c "MPI_Win_copy_attr_function *"
kind win_delete_function = c "MPI_Win_delete_attr_function *"
kind win_errhandler_function = c "MPI_Win_errhandler_function *"
kind window_size = aint where check_not_negative(MPI_ERR_SIZE)
kind window_unit = displacement where check_displacement_unit
kind target = int where check_destination(&win->team)
kind assertion = int where check_assertion

Win_create(base: pointer, size: window_size, disp_unit: window_unit, info: hints, comm: intracomm, win: out win)
    -> win_create(MPI_WIN_FLAVOR_CREATE, base, size, disp_unit, info, comm, win)
Win_create_dynamic(info: hints, comm: intracomm, win: out win)
    -> win_create(MPI_WIN_FLAVOR_DYNAMIC, MPI_BOTTOM, 0, 1, info, comm, win)
Win_allocate(size: window_size, disp_unit: window_unit, info: hints, comm: intracomm, baseptr: out pointer,
    win: out win) -> win_allocate(MPI_WIN_FLAVOR_ALLOCATE, size, disp_unit, info, comm, baseptr, win)
Win_allocate_shared(size: window_size, disp_unit: window_unit, info: hints, comm: intracomm, baseptr: out pointer,
    win: out win) -> win_allocate(MPI_WIN_FLAVOR_SHARED, size, disp_unit, info, comm, baseptr, win)
Win_free(win: inout win) -> win_free

Win_attach(win: win, base: pointer, size: window_size) -> win_attach
Win_detach(win: win, base: buffer) -> win_detach
Win_shared_query(win: win, rank: target, size: out aint, disp_unit: out displacement, baseptr: out pointer)
    -> win_shared_query

Win_get_group(win: win, group: out group) -> group = object_retain(win->comm->group)
Win_set_info(win: win, info: hints) -> win_set_hints
Win_get_info(win: win, info_used: out info) -> info_dup(win->hints, info_used)
Win_set_name(win: win, win_name: string) -> object_set_name(&win->object, win_name)
Win_get_name(win: win or_null, win_name: out string, resultlen: out int)
    -> object_get_name((struct object *)win, win ? "" : "MPI_WIN_NULL", win_name, resultlen)

Win_create_keyval(win_copy_attr_fn: win_copy_function, win_delete_attr_fn: win_delete_function,
    win_keyval: out int, extra_state: pointer)
    -> keyval_create(HANDLE_WIN, (any_function *)win_copy_attr_fn, (any_function *)win_delete_attr_fn, extra_state,
                     win_keyval)
Win_free_keyval(win_keyval: inout int) -> keyval_free(HANDLE_WIN, win_keyval)
Win_set_attr(win: win, win_keyval: int, attribute_val: pointer)
    -> attribute_set(&win->object, win_keyval, attribute_val)
Win_get_attr(win: win, win_keyval: int, attribute_val: out pointer, flag: out logical) -> win_get_attribute
Win_delete_attr(win: win, win_keyval: int) -> attribute_delete(&win->object, win_keyval)

Win_create_errhandler(win_errhandler_fn: win_errhandler_function, errhandler: out errhandler)
    -> errhandler_create(HANDLE_WIN, errhandler_call_c, (any_function *)win_errhandler_fn, errhandler)
Win_set_errhandler(win: win, errhandler: errhandler) -> errhandler_set(&win->object, errhandler)
Win_get_errhandler(win: win, errhandler: out errhandler) -> errhandler = object_retain(errhandler_of(&win->object))
Win_call_errhandler(win: win, errorcode: int) -> errhandler_invoke(&win->object, errorcode)

# Epochs. No assertion changes what a call does, except MPI_MODE_NOSUCCEED and a lock's MPI_MODE_NOCHECK.
Win_fence(assert: assertion(FENCE_ASSERTIONS), win: win) hot lock=main -> win_fence(win, assert)
Win_post(group: group, assert: assertion(POST_ASSERTIONS), win: win) lock=main -> win_post(win, group)
Win_start(group: group, assert: assertion(MPI_MODE_NOCHECK), win: win) lock=main -> win_start(win, group)
Win_complete(win: win) lock=main -> win_complete
Win_wait(win: win) lock=main -> win_wait
Win_test(win: win, flag: out logical) lock=main -> win_test

Win_lock(lock_type: int, rank: target, assert: assertion(MPI_MODE_NOCHECK), win: win) hot lock=main
    -> win_lock(win, lock_type, rank, assert)
Win_unlock(rank: target, win: win) hot lock=main -> win_unlock(win, rank)
Win_lock_all(assert: assertion(MPI_MODE_NOCHECK), win: win) lock=main -> win_lock_all(win, assert)
Win_unlock_all(win: win) lock=main -> win_unlock_all
Win_flush(rank: target, win: win) hot lock=main -> win_flush(win, rank, FLUSH_AT_TARGET)
Win_flush_local(rank: target, win: win) hot lock=main -> win_flush(win, rank, FLUSH_AT_ORIGIN)
Win_flush_all(win: win) hot lock=main -> win_flush_all(win, FLUSH_AT_TARGET)
Win_flush_local_all(win: win) hot lock=main -> win_flush_all(win, FLUSH_AT_ORIGIN)
Win_sync(win: win) hot lock=main -> win_sync

# Operations.
group origin = origin_addr: data(origin_count, origin_datatype), origin_count: natural_count,
    origin_datatype: committed_type
group landing = origin_addr: out data(origin_count, origin_datatype), origin_count: natural_count,
    origin_datatype: committed_type
group fetched = result_addr: out data(result_count, result_datatype), result_count: natural_count,
    result_datatype: committed_type
group place = target_rank: target, target_disp: aint, target_count: natural_count, target_datatype: committed_type

Put(@origin, @place, win: win) hot lock=main
    -> access_put(BUFFER(origin_addr, origin_count, origin_datatype),
                  PLACE(win, target_rank, target_disp, target_count, target_datatype))
Get(@landing, @place, win: win) hot lock=main
    -> access_get(BUFFER(origin_addr, origin_count, origin_datatype),
                  PLACE(win, target_rank, target_disp, target_count, target_datatype))
Accumulate(@origin, @place, op: op, win: win) hot lock=main
    -> access_accumulate(BUFFER(origin_addr, origin_count, origin_datatype), NULL,
                         PLACE(win, target_rank, target_disp, target_count, target_datatype), op)
Get_accumulate(@origin if op != op_no_op, @fetched, @place, op: op, win: win) hot lock=main
    -> access_accumulate(BUFFER(origin_addr, origin_count, origin_datatype),
                         BUFFER(result_addr, result_count, result_datatype),
                         PLACE(win, target_rank, target_disp, target_count, target_datatype), op)
Fetch_and_op(origin_addr: data(1, datatype) if op != op_no_op, result_addr: out data(1, datatype),
    datatype: type where check_predefined, target_rank: target, target_disp: aint, op: op, win: win) hot lock=main
    -> access_fetch_and_op(origin_addr, result_addr, PLACE(win, target_rank, target_disp, 1, datatype), op)
Compare_and_swap(origin_addr: data(1, datatype), compare_addr: data(1, datatype), result_addr: out data(1, datatype),
    datatype: type where check_comparable, target_rank: target, target_disp: aint, win: win) hot lock=main
    -> access_compare_and_swap(origin_addr, compare_addr, result_addr,
                               PLACE(win, target_rank, target_disp, 1, datatype))

Rput(@origin, @place, win: win, request: out request) lock=main
    -> access_as_request(access_put_any(BUFFER(origin_addr, origin_count, origin_datatype),
                                        PLACE(win, target_rank, target_disp, target_count, target_datatype)),
                         win, target_rank, request)
Rget(@landing, @place, win: win, request: out request) lock=main
    -> access_as_request(access_get_any(BUFFER(origin_addr, origin_count, origin_datatype),
                                        PLACE(win, target_rank, target_disp, target_count, target_datatype)),
                         win, target_rank, request)
Raccumulate(@origin, @place, op: op, win: win, request: out request) lock=main
    -> access_as_request(access_accumulate(BUFFER(origin_addr, origin_count, origin_datatype), NULL,
                                           PLACE(win, target_rank, target_disp, target_count, target_datatype), op),
                         win, target_rank, request)
Rget_accumulate(@origin if op != op_no_op, @fetched, @place, op: op, win: win, request: out request) lock=main
    -> access_as_request(access_accumulate(BUFFER(origin_addr, origin_count, origin_datatype),
                                           BUFFER(result_addr, result_count, result_datatype),
                                           PLACE(win, target_rank, target_disp, target_count, target_datatype), op),
                         win, target_rank, request)
