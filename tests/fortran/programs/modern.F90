! The module mpi_f08: callbacks of every kind, large counts, and what only Fortran has.
#include "expect.inc"
! Open MPI's module has no large counts.
#ifndef LARGE
#define LARGE 8
#endif
module callbacks
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  integer :: raised = 0, deleted = 0
contains
  subroutine append_digit(in, inout, length, datatype)
    type(c_ptr), value :: in, inout
    integer :: length
    type(MPI_Datatype) :: datatype
    integer, pointer :: a(:), b(:)
    EXPECT(datatype == MPI_INTEGER)
    call c_f_pointer(in, a, [length])
    call c_f_pointer(inout, b, [length])
    b = 10 * a + b
  end subroutine

  subroutine note_error(comm, code)
    type(MPI_Comm) :: comm
    integer :: code
    EXPECT(comm /= MPI_COMM_WORLD .and. code /= MPI_SUCCESS)
    raised = raised + 1
  end subroutine

  subroutine note_deletion(comm, key, value, state, e)
    type(MPI_Comm) :: comm
    integer :: key, e
    integer(MPI_ADDRESS_KIND) :: value, state
    deleted = int(value + state)
    e = MPI_SUCCESS
  end subroutine

  subroutine query(state, status, e)
    integer(MPI_ADDRESS_KIND) :: state
    type(MPI_Status) :: status
    integer :: e
    status%MPI_TAG = int(state)
    e = MPI_SUCCESS
  end subroutine

  subroutine release(state, e)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: e
    state = -state
    e = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, e)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: e
    if (.not. complete) state = state + 1
    e = MPI_SUCCESS
  end subroutine

  subroutine add_state(user, datatype, count, file, position, state, e)
    type(c_ptr), value :: user, file
    type(MPI_Datatype) :: datatype
    integer :: count, e
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: state
    integer, pointer :: from(:), to(:)
    call c_f_pointer(user, from, [position + count])
    call c_f_pointer(file, to, [count])
    to = from(position + 1:) + int(state)
    e = MPI_SUCCESS
  end subroutine

  subroutine add_state_large(user, datatype, count, file, position, state, e)
    type(c_ptr), value :: user, file
    type(MPI_Datatype) :: datatype
    integer(MPI_COUNT_KIND) :: count
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: state
    integer :: e, narrow
    narrow = int(count)
    call add_state(user, datatype, narrow, file, position, state, e)
  end subroutine

  subroutine four_bytes(datatype, extent, state, e)
    type(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: extent, state
    integer :: e
    extent = 4
    e = MPI_SUCCESS
  end subroutine
end module

program modern
  use callbacks
  implicit none
  integer :: rank
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call reductions()
  call handlers_and_attributes()
  call generalised_request()
  call representations()
  call memory()
  call statuses()
  call MPI_Finalize()

contains

  subroutine reductions()
    type(MPI_Op) :: op
    integer :: x(2)
    integer(MPI_COUNT_KIND) :: bytes
    x = [1, 3] + rank
    call MPI_Op_create(append_digit, .false., op)
    call MPI_Allreduce(MPI_IN_PLACE, x, int(2, LARGE), MPI_INTEGER, op, MPI_COMM_WORLD)
    EXPECT(all(x == [12, 34]))
    call PMPI_Op_free(op)
    EXPECT(all([op, MPI_SUM] == MPI_OP_NULL .eqv. [.true., .false.]))
#if LARGE == 8
    call MPI_Pack_size(2_8**32, MPI_INTEGER, MPI_COMM_SELF, bytes)
    EXPECT(bytes >= 2_8**34)
#endif
  end subroutine

  subroutine handlers_and_attributes()
    type(MPI_Comm) :: comm
    type(MPI_Errhandler) :: handler
    integer :: e, key
    call MPI_Comm_dup(MPI_COMM_SELF, comm)
    call MPI_Comm_create_errhandler(note_error, handler)
    call MPI_Comm_set_errhandler(comm, handler)
    call MPI_Send(rank, 1, MPI_INTEGER, 5, 0, comm, e)
    EXPECT(e == MPI_ERR_RANK .and. raised == 1)
    call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, key, 100_8)
    call MPI_Comm_set_attr(comm, key, 23_8)
    call MPI_Comm_free(comm)
    EXPECT(deleted == 123)
  end subroutine

  subroutine generalised_request()
    integer(MPI_ADDRESS_KIND), volatile :: state
    type(MPI_Request) :: request
    type(MPI_Status) :: status
    state = 8
    call MPI_Grequest_start(query, release, cancel, state, request)
    call MPI_Cancel(request)
    call MPI_Grequest_complete(request)
    call MPI_Wait(request, status)
    EXPECT(status%MPI_TAG == 9 .and. state == -9)
  end subroutine

  subroutine representations()
    type(MPI_File) :: file
    character(len=5) :: names(2) = ['plus5', 'plus7']
    integer :: i, got(2)
    call MPI_Register_datarep(names(1), MPI_CONVERSION_FN_NULL, add_state, four_bytes, 5_8)
#ifdef PREBUILT
    call MPI_Register_datarep(names(2), MPI_CONVERSION_FN_NULL, add_state, four_bytes, 7_8)
#else
    call MPI_Register_datarep_c(names(2), MPI_CONVERSION_FN_NULL_C, add_state_large, four_bytes, 7_8)
#endif
    call MPI_File_open(MPI_COMM_WORLD, 'numbers  ', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file)
    do i = 1, 2
      call MPI_File_set_view(file, 8_8 * rank, MPI_INTEGER, MPI_INTEGER, names(i), MPI_INFO_NULL)
      call MPI_File_write_at(file, 0_8, [1, 2], 2, MPI_INTEGER, MPI_STATUS_IGNORE)
      call MPI_File_read_at(file, 0_8, got, 2, MPI_INTEGER, MPI_STATUS_IGNORE)
      EXPECT(all(got == [1, 2] + 3 + 2 * i))
    end do
    call MPI_File_close(file)
    EXPECT(file == MPI_FILE_NULL)
  end subroutine

  subroutine memory()
    type(c_ptr) :: given, returned
    integer, pointer :: room(:)
    integer :: bytes
    call MPI_Alloc_mem(4000_8, MPI_INFO_NULL, given)
    call c_f_pointer(given, room, [1000])
    call MPI_Buffer_attach(room, 4000)
    call MPI_Buffer_detach(returned, bytes)
    EXPECT(c_associated(given, returned) .and. bytes == 4000)
    call MPI_F_sync_reg(room)
    call MPI_Free_mem(room)
#ifndef PREBUILT
    call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0)
    call MPI_Buffer_detach(returned, bytes)
    EXPECT(c_associated(returned, c_loc(MPI_BUFFER_AUTOMATIC)))
#endif
    call MPI_Sizeof((1d0, 0d0), bytes)
    EXPECT(bytes == 16)
  end subroutine

  subroutine statuses()
    type(MPI_Status) :: status, again
    integer :: array(MPI_STATUS_SIZE), got(2), n
    call MPI_Sendrecv([1, 2], 2, MPI_INTEGER, 0, 6, got, 2, MPI_INTEGER, 0, 6, MPI_COMM_SELF, status)
    call MPI_Status_f082f(status, array)
    call MPI_Status_f2f08(array, again)
    call MPI_Get_count(again, MPI_INTEGER, n)
    EXPECT(array(MPI_TAG) == 6 .and. again%MPI_TAG == 6 .and. n == 2)
  end subroutine
end program
