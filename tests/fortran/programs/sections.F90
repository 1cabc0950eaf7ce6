! Array sections in mpi_f08. The model is the compiler's own assignment to the same section.
#include "expect.inc"
program sections
  use mpi_f08
  implicit none
  integer, parameter :: n = 6
  integer, target, asynchronous :: source(n, n, n), actual(n, n, n), model(n, n, n)
  integer, pointer, asynchronous :: from(:, :, :), to(:, :, :), wanted(:, :, :)
  integer :: rank, round, i, seed = 2024, items
  integer, allocatable :: mine(:), others(:)
  type(MPI_Request) :: requests(2)
  type(MPI_Win) :: win
  type(MPI_File) :: file
  integer, target :: exposed(n**3)

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Win_create(exposed, 4_8 * n**3, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win)
  call MPI_File_open(MPI_COMM_WORLD, 'sections', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file)
  call MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL)
  call MPI_File_set_view(file, 4_8 * n**3 * rank, MPI_INTEGER, MPI_INTEGER, 'external32', MPI_INFO_NULL)
  source = reshape([(1000 * rank + i, i = 1, n**3)], shape(source))
  do round = 1, 1100
    call choose_sections()
    select case (mod(round, 11))
    case (0); call exchange(MPI_INTEGER, items)
    case (1); call exchange(MPI_BYTE, 4 * items)
    case (2); call exchange(MPI_2INTEGER, items / 2)  ! an item may lie across a gap
    case (3); call reduce_blocking()
    case (4); call reduce_while_writing()
    case (5); call reduce_persistently()
    case (6); call put_and_get(MPI_INTEGER, items)
    case (7); call put_and_get(MPI_2INTEGER, items / 2)
    case (8); call exchange_partitions(MPI_INTEGER, items)
    case (9); call exchange_partitions(MPI_2INTEGER, items / 2)
    case (10); call write_and_read_split()
    end select
    EXPECT(all(actual == model))
  end do
  call MPI_File_close(file)
  call accumulate_pairs()
  call receive_without_waiting()
  call arrays_of_every_origin()
  call mistakes()
  call MPI_Win_free(win)
  deallocate(mine, others)
  call MPI_Finalize()

contains

  ! The same on both ranks.
  integer function random_up_to(most)
    integer, intent(in) :: most
    seed = int(mod(seed * 48271_8, 2147483647_8))
    random_up_to = 1 + mod(seed, most)
  end function

  subroutine choose_bounds(first, last, step)
    integer, intent(out) :: first(3), last(3), step(3)
    integer :: d
    do d = 1, 3
      first(d) = random_up_to(n)
      last(d) = random_up_to(n)
      step(d) = sign(random_up_to(3), last(d) - first(d))
      if (random_up_to(3) > 1) cycle
      first(d) = 1
      last(d) = n
      step(d) = 1
    end do
  end subroutine

  subroutine choose_sections()
    integer :: f(3), l(3), s(3)
    call choose_bounds(f, l, s)
    from => source(f(1):l(1):s(1), f(2):l(2):s(2), f(3):l(3):s(3))
    call choose_bounds(f, l, s)
    to => actual(f(1):l(1):s(1), f(2):l(2):s(2), f(3):l(3):s(3))
    wanted => model(f(1):l(1):s(1), f(2):l(2):s(2), f(3):l(3):s(3))
    items = random_up_to(min(size(from), size(to)))
    mine = reshape(from, [items])
    others = mine + 1000 * (1 - 2 * rank)
    actual = -1
    model = -1
  end subroutine

  subroutine predict(values)
    integer, intent(in) :: values(:)
    wanted = reshape(values, shape(wanted), pad=[-1])
  end subroutine

  subroutine exchange(datatype, count)
    type(MPI_Datatype), intent(in) :: datatype
    integer, intent(in) :: count
    call MPI_Irecv(to, count, datatype, 1 - rank, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Isend(from, count, datatype, 1 - rank, 0, MPI_COMM_WORLD, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call predict_items(datatype, count)
  end subroutine

  subroutine reduce_blocking()
    call MPI_Allreduce(from, to, items, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    call predict(mine + others)
  end subroutine

  subroutine reduce_while_writing()
    call MPI_Iallreduce(from, to, items, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1))
    call predict(mine + others)
    if (items < size(to)) then
      to(size(to, 1), size(to, 2), size(to, 3)) = 5
      wanted(size(to, 1), size(to, 2), size(to, 3)) = 5
    end if
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
  end subroutine

  subroutine reduce_persistently()
    integer :: start
    call MPI_Allreduce_init(MPI_IN_PLACE, to, items, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, requests(1))
    to = reshape(mine, shape(to), pad=[-1])
    do start = 1, 2
      call MPI_Start(requests(1))
      call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    end do
    call MPI_Request_free(requests(1))
    call predict(2 * (mine + others))
  end subroutine

  subroutine predict_items(datatype, count)
    type(MPI_Datatype), intent(in) :: datatype
    integer, intent(in) :: count
    integer :: bytes
    call MPI_Type_size(datatype, bytes)
    call predict(others(:count * bytes / 4))
  end subroutine

  subroutine put_and_get(datatype, count)
    type(MPI_Datatype), intent(in) :: datatype
    integer, intent(in) :: count
    call MPI_Win_fence(0, win)
    call MPI_Put(from, count, datatype, 1 - rank, 0_8, count, datatype, win)
    call MPI_Win_fence(0, win)
    call MPI_Get(to, count, datatype, rank, 0_8, count, datatype, win)
    call MPI_Win_fence(0, win)
    call predict_items(datatype, count)
  end subroutine

  ! The data is in place only after the start, and the partitions go last first.
  subroutine exchange_partitions(datatype, count)
    type(MPI_Datatype), intent(in) :: datatype
    integer, intent(in) :: count
    integer :: partitions, p
    integer(MPI_COUNT_KIND) :: each
    partitions = random_up_to(4)
    each = count / partitions
#ifndef PREBUILT
    call MPI_Precv_init(to, partitions, each, datatype, 1 - rank, 0, MPI_COMM_WORLD, MPI_INFO_NULL, requests(1))
    call MPI_Psend_init(from, partitions, each, datatype, 1 - rank, 0, MPI_COMM_WORLD, MPI_INFO_NULL, requests(2))
    source = -source
    call MPI_Startall(2, requests)
    source = -source
    do p = partitions - 1, 0, -1
      call MPI_Pready(p, requests(2))
    end do
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
    call predict_items(datatype, partitions * int(each))
#endif
  end subroutine

  subroutine write_and_read_split()
    call MPI_File_write_at_all_begin(file, 0_8, from, items / 2, MPI_2INTEGER)
    call MPI_File_write_at_all_end(file, from, MPI_STATUS_IGNORE)
    call MPI_File_read_at_all_begin(file, 0_8, to, items / 2, MPI_2INTEGER)
    call MPI_File_read_at_all_end(file, to, MPI_STATUS_IGNORE)
    call predict(mine(:items / 2 * 2))
  end subroutine

  subroutine accumulate_pairs()
    integer, asynchronous :: given(2, 4), got(2, 4)
    given(1, :) = [7, 1, 2, 1]
    got = -1
    exposed(:4) = [5, 0, 5, 0]
    call MPI_Win_fence(0, win)
    call MPI_Get_accumulate(given(1, :), 2, MPI_2INTEGER, got(1, :), 2, MPI_2INTEGER, 1 - rank, 0_8, 2, MPI_2INTEGER, MPI_MAXLOC, win)
    call MPI_Win_fence(0, win)
    call MPI_Fetch_and_op(given(1, 3:), got(2, :), MPI_2INTEGER, 1 - rank, 2_8, MPI_MINLOC, win)
    call MPI_Win_fence(0, win)
    EXPECT(all(got(1, :) == [5, 0, 5, 0]) .and. all(got(2, :) == [5, 0, -1, -1]))
    EXPECT(all(exposed(:4) == [7, 1, 2, 1]))
  end subroutine

  subroutine receive_without_waiting()
    integer, asynchronous :: row(4)
    row = 0
    call MPI_Irecv(row(1:4:2), 1, MPI_2INTEGER, 0, 0, MPI_COMM_SELF, requests(1))
    call MPI_Request_free(requests(1))
    call MPI_Ssend([7, 8], 1, MPI_2INTEGER, 0, 0, MPI_COMM_SELF)
    EXPECT(all(row == [7, 0, 8, 0]))
  end subroutine

  subroutine expect_sent(array, values)
    type(*), dimension(..) :: array
    integer, intent(in) :: values(4)
    integer :: got(4)
    call MPI_Sendrecv(array, 4, MPI_INTEGER, 0, 0, got, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE)
    EXPECT(all(got == values))
  end subroutine

  function made() result(array)
    integer, allocatable :: array(:)
    array = [1, 2, 3, 4]
  end function

  subroutine pass_on(assumed_size, assumed_shape)
    integer :: assumed_size(2, *), assumed_shape(:)
    call expect_sent(assumed_size, [1, 2, 3, 4])
    call expect_sent(assumed_shape, [4, 3, 2, 1])
  end subroutine

  ! The compiler fills in a descriptor in a different way for each of these.
  subroutine arrays_of_every_origin()
    type :: record
      integer :: first, second, third
    end type
    type(record), target :: records(4)
    integer, pointer :: component(:)
    integer, allocatable :: assigned(:), square(:, :), moved(:)
    character(len=8) :: texts(3) = ['abcdefgh', 'ijklmnop', 'qrstuvwx']
    records = [(record(0, i, 0), i = 1, 4)]
    component => records%second
    call expect_sent(component, [1, 2, 3, 4])
    call expect_sent(records%second, [1, 2, 3, 4])
    call expect_sent(records(1:3:2), [0, 1, 0, 0])
    assigned = made()
    square = reshape(assigned, [2, 2])
    call expect_sent(assigned, [1, 2, 3, 4])
    call expect_sent(square, [1, 2, 3, 4])
    call expect_sent(made(), [1, 2, 3, 4])
    call expect_sent(assigned + 1, [2, 3, 4, 5])
    call expect_sent(transpose(square), [1, 3, 2, 4])
    call expect_sent(cshift(assigned, 1), [2, 3, 4, 1])
    call expect_sent(pack(square, square > 0), [1, 2, 3, 4])
    call expect_sent(assigned([2, 1, 4, 3]), [2, 1, 4, 3])
    call pass_on(square, assigned(4:1:-1))
    call move_alloc(assigned, moved)
    call expect_sent(moved, [1, 2, 3, 4])
    call expect_sent(texts(1:3:2), transfer('abcdefghqrstuvwx', 0, 4))
  end subroutine

  subroutine mistakes()
    integer :: e
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
    call MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN)
    call MPI_Isend(source(1, :, 1), n + 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, requests(1), e)
    EXPECT(e == MPI_ERR_COUNT .and. requests(1) == MPI_REQUEST_NULL)
    call MPI_Put(source(1, :, 1), n, MPI_2INTEGER, 0, 0_8, n, MPI_2INTEGER, win, e)
    EXPECT(e == MPI_ERR_COUNT)
    call MPI_Win_attach(win, source(1, :, 1), 4_8, e)
    EXPECT(e == MPI_ERR_BUFFER)
    call MPI_Send(source(1, 2:1, 1), 0, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_WORLD, e)
    EXPECT(e == MPI_SUCCESS)
  end subroutine
end program
