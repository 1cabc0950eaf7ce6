# The tool interface. It has error codes of its own, so the core checks all arguments.
include tool/tool.h

kind tool_result = out int or_null
kind tool_indices = out int[]
kind tool_name = string or_null
kind tool_count_result = c "MPI_Count *"
kind tool_type_result = c "MPI_Datatype *"
kind tool_types_result = c "MPI_Datatype %s[]"
kind tool_info = c "MPI_Info"
kind tool_info_result = c "MPI_Info *"
kind tool_enum = c "MPI_T_enum"
kind tool_enum_result = c "MPI_T_enum *"
kind cvar = c "MPI_T_cvar_handle"
kind cvar_result = c "MPI_T_cvar_handle *"
kind pvar = c "MPI_T_pvar_handle"
kind pvar_result = c "MPI_T_pvar_handle *"
kind pvar_session = c "MPI_T_pvar_session"
kind pvar_session_result = c "MPI_T_pvar_session *"
kind source_order_result = c "MPI_T_source_order *"
kind event_instance = c "MPI_T_event_instance"
kind event_registration = c "MPI_T_event_registration"
kind event_registration_result = c "MPI_T_event_registration *"
kind event_safety = c "MPI_T_cb_safety"
kind event_function = c "MPI_T_event_cb_function *"
kind event_free_function = c "MPI_T_event_free_cb_function *"
kind event_dropped_function = c "MPI_T_event_dropped_cb_function *"

group tool_named = name: out string or_null, name_len: inout int or_null
group tool_described = desc: out string or_null, desc_len: inout int or_null
group pvar_chosen = session: pvar_session, handle: pvar
group event_callback = event_registration: event_registration, cb_safety: event_safety

T_init_thread(required: int, provided: tool_result) anytime errors=return -> tool_init
T_finalize() anytime errors=return -> tool_finalize

T_enum_get_info(enumtype: tool_enum, num: tool_result, @tool_named) anytime errors=return
    -> enumeration_describe(enumtype, num, PLACE(name, name_len))
T_enum_get_item(enumtype: tool_enum, indx: int, value: tool_result, @tool_named) anytime errors=return
    -> enumeration_describe_item(enumtype, indx, value, PLACE(name, name_len))

T_category_get_num(num_cat: tool_result) anytime errors=return -> tool_count(TOOL_CATEGORIES, num_cat)
T_category_get_index(name: tool_name, cat_index: tool_result) anytime errors=return
    -> tool_find(TOOL_CATEGORIES, name, cat_index)
T_category_get_info(cat_index: int, @tool_named, @tool_described, num_cvars: tool_result, num_pvars: tool_result,
        num_categories: tool_result) anytime errors=return
    -> category_describe(cat_index, PLACE(name, name_len), PLACE(desc, desc_len), num_cvars, num_pvars,
        num_categories)
T_category_get_num_events(cat_index: int, num_events: tool_result) anytime errors=return -> category_count_events
T_category_get_cvars(cat_index: int, len: int, indices: tool_indices) anytime errors=return
    -> category_list(cat_index, TOOL_CONTROLS, len, indices)
T_category_get_pvars(cat_index: int, len: int, indices: tool_indices) anytime errors=return
    -> category_list(cat_index, TOOL_MEASURES, len, indices)
T_category_get_events(cat_index: int, len: int, indices: tool_indices) anytime errors=return
    -> category_list(cat_index, TOOL_EVENTS, len, indices)
T_category_get_categories(cat_index: int, len: int, indices: tool_indices) anytime errors=return
    -> category_list(cat_index, TOOL_CATEGORIES, len, indices)
T_category_changed(update_number: tool_result) anytime errors=return -> category_version

T_cvar_get_num(num_cvar: tool_result) anytime errors=return -> tool_count(TOOL_CONTROLS, num_cvar)
T_cvar_get_index(name: tool_name, cvar_index: tool_result) anytime errors=return
    -> tool_find(TOOL_CONTROLS, name, cvar_index)
T_cvar_get_info(cvar_index: int, @tool_named, verbosity: tool_result, datatype: tool_type_result,
        enumtype: tool_enum_result, @tool_described, bind: tool_result, scope: tool_result) anytime errors=return
    -> cvar_describe(cvar_index, ANSWER(PLACE(name, name_len), PLACE(desc, desc_len), verbosity, bind, enumtype),
        datatype, scope)
T_cvar_handle_alloc(cvar_index: int, obj_handle: pointer, handle: cvar_result, count: tool_result)
        anytime errors=return
    -> cvar_open(cvar_index, handle, count)
T_cvar_handle_free(handle: cvar_result) anytime errors=return -> cvar_close
T_cvar_read(handle: cvar, buf: out buffer) anytime errors=return -> cvar_read
T_cvar_write(handle: cvar, buf: buffer) anytime errors=return -> cvar_write

T_pvar_get_num(num_pvar: tool_result) anytime errors=return -> tool_count(TOOL_MEASURES, num_pvar)
T_pvar_get_index(name: tool_name, var_class: int, pvar_index: tool_result) anytime errors=return -> pvar_find
T_pvar_get_info(pvar_index: int, @tool_named, verbosity: tool_result, var_class: tool_result,
        datatype: tool_type_result, enumtype: tool_enum_result, @tool_described, bind: tool_result,
        readonly: tool_result, continuous: tool_result, atomic: tool_result) anytime errors=return
    -> pvar_describe(pvar_index, ANSWER(PLACE(name, name_len), PLACE(desc, desc_len), verbosity, bind, enumtype),
        var_class, datatype, readonly, continuous, atomic)
T_pvar_session_create(session: pvar_session_result) anytime errors=return -> pvar_open_session
T_pvar_session_free(session: pvar_session_result) anytime errors=return -> pvar_close_session
T_pvar_handle_alloc(session: pvar_session, pvar_index: int, obj_handle: pointer, handle: pvar_result,
        count: tool_result) anytime errors=return
    -> pvar_open(session, pvar_index, handle, count)
T_pvar_handle_free(session: pvar_session, handle: pvar_result) anytime errors=return -> pvar_close
T_pvar_start(@pvar_chosen) anytime errors=return -> pvar_act(session, handle, MEASURE_START)
T_pvar_stop(@pvar_chosen) anytime errors=return -> pvar_act(session, handle, MEASURE_STOP)
T_pvar_reset(@pvar_chosen) anytime errors=return -> pvar_act(session, handle, MEASURE_RESET)
T_pvar_read(@pvar_chosen, buf: out buffer) anytime errors=return -> pvar_read(session, handle, buf, false)
T_pvar_readreset(@pvar_chosen, buf: out buffer) anytime errors=return -> pvar_read(session, handle, buf, true)
T_pvar_write(@pvar_chosen, buf: buffer) anytime errors=return -> pvar_write

T_source_get_num(num_sources: tool_result) anytime errors=return -> tool_count(TOOL_SOURCES, num_sources)
T_source_get_info(source_index: int, @tool_named, @tool_described, ordering: source_order_result,
        ticks_per_second: tool_count_result, max_ticks: tool_count_result, info: tool_info_result)
        anytime errors=return
    -> source_describe(source_index, PLACE(name, name_len), PLACE(desc, desc_len), ordering, ticks_per_second,
        max_ticks, info)
T_source_get_timestamp(source_index: int, timestamp: tool_count_result) anytime errors=return -> source_read

T_event_get_num(num_events: tool_result) anytime errors=return -> tool_count(TOOL_EVENTS, num_events)
T_event_get_index(name: tool_name, event_index: tool_result) anytime errors=return
    -> tool_find(TOOL_EVENTS, name, event_index)
T_event_get_info(event_index: int, @tool_named, verbosity: tool_result, array_of_datatypes: tool_types_result,
        array_of_displacements: out aint[], num_elements: inout int or_null, enumtype: tool_enum_result,
        info: tool_info_result, @tool_described, bind: tool_result) anytime errors=return
    -> event_describe(event_index, ANSWER(PLACE(name, name_len), PLACE(desc, desc_len), verbosity, bind, enumtype),
        array_of_datatypes, array_of_displacements, num_elements, info)
T_event_handle_alloc(event_index: int, obj_handle: pointer, info: tool_info,
        event_registration: event_registration_result) anytime errors=return
    -> event_open(event_index, event_registration)
T_event_handle_free(event_registration: event_registration, user_data: pointer, free_cb_function: event_free_function)
        anytime errors=return
    -> event_close
T_event_handle_set_info(event_registration: event_registration, info: tool_info) anytime errors=return
    -> event_set_hints(event_registration, MPI_T_CB_REQUIRE_NONE)
T_event_handle_get_info(event_registration: event_registration, info_used: tool_info_result) anytime errors=return
    -> event_get_hints(event_registration, MPI_T_CB_REQUIRE_NONE, info_used)
T_event_register_callback(@event_callback, info: tool_info, user_data: pointer, event_cb_function: event_function)
        anytime errors=return
    -> event_set_callback(event_registration, cb_safety, user_data, event_cb_function)
T_event_callback_set_info(@event_callback, info: tool_info) anytime errors=return
    -> event_set_hints(event_registration, cb_safety)
T_event_callback_get_info(@event_callback, info_used: tool_info_result) anytime errors=return -> event_get_hints
T_event_set_dropped_handler(event_registration: event_registration, dropped_cb_function: event_dropped_function)
        anytime errors=return
    -> event_set_dropped_handler
T_event_read(event_instance: event_instance, element_index: int, buffer: out buffer) anytime errors=return
    -> event_read
T_event_copy(event_instance: event_instance, buffer: out buffer) anytime errors=return -> event_copy
T_event_get_timestamp(event_instance: event_instance, event_timestamp: tool_count_result) anytime errors=return
    -> event_get_time
T_event_get_source(event_instance: event_instance, source_index: tool_result) anytime errors=return
    -> event_get_source
