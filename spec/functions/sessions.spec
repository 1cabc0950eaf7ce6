include comm/session.h entry/lifecycle.h object/error.h p2p/calls.h

kind session_errhandler_function = c "MPI_Session_errhandler_function *"

Session_init(info: hints, errhandler: errhandler where check_errhandler(HANDLE_SESSION), session: out session)
    anytime errors=handler_for_new(HANDLE_SESSION,errhandler_given) -> session_init
Session_finalize(session: inout session) -> session_finalize
Session_get_info(session: session, info_used: out info) -> session_get_hints

Session_get_num_psets(session: session, info: hints, npset_names: out int) -> npset_names = PSET_COUNT
Session_get_nth_pset(session: session, info: hints, n: int, pset_len: inout natural, pset_name: out string or_null)
    -> pset_get_name(n, pset_len, pset_name)
Session_get_pset_info(session: session, pset_name: string, info: out info) -> pset_describe(pset_name, info)
Group_from_session_pset(session: session, pset_name: string, newgroup: out group) -> pset_get_group

Session_create_errhandler(session_errhandler_fn: session_errhandler_function, errhandler: out errhandler) anytime
    -> errhandler_create(HANDLE_SESSION, errhandler_call_c, (any_function *)session_errhandler_fn, errhandler)
Session_set_errhandler(session: session, errhandler: errhandler) -> errhandler_set(&session->object, errhandler)
Session_get_errhandler(session: session, errhandler: out errhandler)
    -> errhandler = object_retain(errhandler_of(&session->object))
Session_call_errhandler(session: session, errorcode: int) anytime -> errhandler_invoke(&session->object, errorcode)

Session_attach_buffer(session: session, buffer: inout buffer, size: count)
    -> buffered_attach(&session->send_buffer, buffer, size)
Session_detach_buffer(session: session, buffer_addr: out pointer, size: out count)
    -> buffered_detach(&session->send_buffer, buffer_addr, size)
Session_flush_buffer(session: session) -> buffered_flush(&session->send_buffer)
Session_iflush_buffer(session: session, request: out request)
    -> buffered_start_flush(&session->send_buffer, &session->object, request)
