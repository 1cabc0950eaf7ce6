include io/file.h object/error.h

# An error that concerns no open file goes to the handler of MPI_FILE_NULL.

kind file_errhandler_function = c "MPI_File_errhandler_function *"
kind conversion_function = c "MPI_Datarep_conversion_function *" large "MPI_Datarep_conversion_function_c *"
kind extent_function = c "MPI_Datarep_extent_function *"

group file_input = buf: out data(count, datatype), count: natural_count, datatype: committed_type
group file_output = buf: data(count, datatype), count: natural_count, datatype: committed_type

# Whole files

File_open(comm: comm where check_file_communicator, filename: string, amode: int, info: hints, fh: out file)
    errors=file_null() -> file_open
File_close(fh: inout file) errors=file_null() -> file_close
File_delete(filename: string, info: hints) errors=file_null() -> file_delete(filename)
File_set_size(fh: file, size: offset) errors=file_null() -> file_set_size
File_preallocate(fh: file, size: offset) errors=file_null() -> file_preallocate
File_get_size(fh: file, size: out offset) errors=file_null() -> file_get_size
File_get_group(fh: file, group: out group) errors=file_null() -> group = object_retain(fh->comm->group)
File_get_amode(fh: file, amode: out int) errors=file_null() -> amode = fh->mode
File_set_info(fh: file, info: hints) errors=file_null() -> file_set_info
File_get_info(fh: file, info_used: out info) errors=file_null() -> file_get_info
File_set_atomicity(fh: file, flag: logical) errors=file_null() -> file_set_atomicity
File_get_atomicity(fh: file, flag: out logical) errors=file_null() -> flag = fh->atomic
File_sync(fh: file) errors=file_null() -> file_sync

# Error handlers

File_create_errhandler(file_errhandler_fn: file_errhandler_function, errhandler: out errhandler)
    -> errhandler_create(HANDLE_FILE, errhandler_call_c, (any_function *)file_errhandler_fn, errhandler)
File_set_errhandler(file: file or_null, errhandler: errhandler) errors=file_null()
    -> errhandler_set(file_or_null(file), errhandler)
File_get_errhandler(file: file or_null, errhandler: out errhandler) errors=file_null()
    -> errhandler = object_retain(errhandler_of(file_or_null(file)))
File_call_errhandler(fh: file or_null, errorcode: int) errors=file_null()
    -> errhandler_invoke(file_or_null(fh), errorcode)

# Views and pointers

File_set_view(fh: file, disp: offset, etype: committed_type, filetype: committed_type, datarep: string,
    info: hints)
    errors=file_null() -> file_set_view
File_get_view(fh: file, disp: out offset, etype: out type, filetype: out type, datarep: out string)
    errors=file_null() -> file_get_view
File_get_type_extent(fh: file, datatype: type, extent: out byte_count) errors=file_null()
    -> file_get_type_extent
File_get_byte_offset(fh: file, offset: offset, disp: out offset) errors=file_null() -> file_get_byte_offset
File_seek(fh: file, offset: offset, whence: int) errors=file_null() -> file_seek
File_get_position(fh: file, offset: out offset) errors=file_null() -> file_get_position
File_seek_shared(fh: file, offset: offset, whence: int) errors=file_null() -> file_seek_shared
File_get_position_shared(fh: file, offset: out offset) errors=file_null() -> file_get_shared_position

Register_datarep(datarep: string, read_conversion_fn: conversion_function,
    write_conversion_fn: conversion_function, dtype_file_extent_fn: extent_function, extra_state: pointer)
    errors=file_null()
    -> representation_register(datarep, (conversion_function *)read_conversion_fn,
        (conversion_function *)write_conversion_fn, dtype_file_extent_fn, extra_state, large)

# At explicit offsets

File_read_at(fh: file, offset: offset, @file_input, status: out status) errors=file_null()
    -> file_access(fh, FILE_CALL(READ, OFFSET, offset, buf, count, datatype), status)
File_iread_at(fh: file, offset: offset, @file_input, request: out request) errors=file_null()
    -> file_access_start(fh, FILE_CALL(READ, OFFSET, offset, buf, count, datatype), request)
File_read_at_all(fh: file, offset: offset, @file_input, status: out status) errors=file_null()
    -> file_access_all(fh, FILE_CALL(READ, OFFSET, offset, buf, count, datatype), status)
File_iread_at_all(fh: file, offset: offset, @file_input, request: out request) errors=file_null()
    -> file_access_all_start(fh, FILE_CALL(READ, OFFSET, offset, buf, count, datatype), request)
File_read_at_all_begin(fh: file, offset: offset, @file_input) errors=file_null()
    -> file_split_begin(fh, FILE_CALL(READ, OFFSET, offset, buf, count, datatype))
File_read_at_all_end(fh: file, buf: out buffer, status: out status) errors=file_null()
    -> file_split_end(fh, FILE_READ, FROM_OFFSET, status)

File_write_at(fh: file, offset: offset, @file_output, status: out status) errors=file_null()
    -> file_access(fh, FILE_CALL(WRITE, OFFSET, offset, buf, count, datatype), status)
File_iwrite_at(fh: file, offset: offset, @file_output, request: out request) errors=file_null()
    -> file_access_start(fh, FILE_CALL(WRITE, OFFSET, offset, buf, count, datatype), request)
File_write_at_all(fh: file, offset: offset, @file_output, status: out status) errors=file_null()
    -> file_access_all(fh, FILE_CALL(WRITE, OFFSET, offset, buf, count, datatype), status)
File_iwrite_at_all(fh: file, offset: offset, @file_output, request: out request) errors=file_null()
    -> file_access_all_start(fh, FILE_CALL(WRITE, OFFSET, offset, buf, count, datatype), request)
File_write_at_all_begin(fh: file, offset: offset, @file_output) errors=file_null()
    -> file_split_begin(fh, FILE_CALL(WRITE, OFFSET, offset, buf, count, datatype))
File_write_at_all_end(fh: file, buf: buffer, status: out status) errors=file_null()
    -> file_split_end(fh, FILE_WRITE, FROM_OFFSET, status)

# At the rank's own pointer

File_read(fh: file, @file_input, status: out status) errors=file_null()
    -> file_access(fh, FILE_CALL(READ, OWN_POINTER, 0, buf, count, datatype), status)
File_iread(fh: file, @file_input, request: out request) errors=file_null()
    -> file_access_start(fh, FILE_CALL(READ, OWN_POINTER, 0, buf, count, datatype), request)
File_read_all(fh: file, @file_input, status: out status) errors=file_null()
    -> file_access_all(fh, FILE_CALL(READ, OWN_POINTER, 0, buf, count, datatype), status)
File_iread_all(fh: file, @file_input, request: out request) errors=file_null()
    -> file_access_all_start(fh, FILE_CALL(READ, OWN_POINTER, 0, buf, count, datatype), request)
File_read_all_begin(fh: file, @file_input) errors=file_null()
    -> file_split_begin(fh, FILE_CALL(READ, OWN_POINTER, 0, buf, count, datatype))
File_read_all_end(fh: file, buf: out buffer, status: out status) errors=file_null()
    -> file_split_end(fh, FILE_READ, FROM_OWN_POINTER, status)

File_write(fh: file, @file_output, status: out status) errors=file_null()
    -> file_access(fh, FILE_CALL(WRITE, OWN_POINTER, 0, buf, count, datatype), status)
File_iwrite(fh: file, @file_output, request: out request) errors=file_null()
    -> file_access_start(fh, FILE_CALL(WRITE, OWN_POINTER, 0, buf, count, datatype), request)
File_write_all(fh: file, @file_output, status: out status) errors=file_null()
    -> file_access_all(fh, FILE_CALL(WRITE, OWN_POINTER, 0, buf, count, datatype), status)
File_iwrite_all(fh: file, @file_output, request: out request) errors=file_null()
    -> file_access_all_start(fh, FILE_CALL(WRITE, OWN_POINTER, 0, buf, count, datatype), request)
File_write_all_begin(fh: file, @file_output) errors=file_null()
    -> file_split_begin(fh, FILE_CALL(WRITE, OWN_POINTER, 0, buf, count, datatype))
File_write_all_end(fh: file, buf: buffer, status: out status) errors=file_null()
    -> file_split_end(fh, FILE_WRITE, FROM_OWN_POINTER, status)

# At the shared pointer

File_read_shared(fh: file, @file_input, status: out status) errors=file_null()
    -> file_access(fh, FILE_CALL(READ, SHARED_POINTER, 0, buf, count, datatype), status)
File_iread_shared(fh: file, @file_input, request: out request) errors=file_null()
    -> file_access_start(fh, FILE_CALL(READ, SHARED_POINTER, 0, buf, count, datatype), request)
File_read_ordered(fh: file, @file_input, status: out status) errors=file_null()
    -> file_access_all(fh, FILE_CALL(READ, SHARED_POINTER, 0, buf, count, datatype), status)
File_read_ordered_begin(fh: file, @file_input) errors=file_null()
    -> file_split_begin(fh, FILE_CALL(READ, SHARED_POINTER, 0, buf, count, datatype))
File_read_ordered_end(fh: file, buf: out buffer, status: out status) errors=file_null()
    -> file_split_end(fh, FILE_READ, FROM_SHARED_POINTER, status)

File_write_shared(fh: file, @file_output, status: out status) errors=file_null()
    -> file_access(fh, FILE_CALL(WRITE, SHARED_POINTER, 0, buf, count, datatype), status)
File_iwrite_shared(fh: file, @file_output, request: out request) errors=file_null()
    -> file_access_start(fh, FILE_CALL(WRITE, SHARED_POINTER, 0, buf, count, datatype), request)
File_write_ordered(fh: file, @file_output, status: out status) errors=file_null()
    -> file_access_all(fh, FILE_CALL(WRITE, SHARED_POINTER, 0, buf, count, datatype), status)
File_write_ordered_begin(fh: file, @file_output) errors=file_null()
    -> file_split_begin(fh, FILE_CALL(WRITE, SHARED_POINTER, 0, buf, count, datatype))
File_write_ordered_end(fh: file, buf: buffer, status: out status) errors=file_null()
    -> file_split_end(fh, FILE_WRITE, FROM_SHARED_POINTER, status)
