! One ring exchange through whichever binding BINDING selects, then one through C++.
! A message's tag is also its size in bytes.
#if BINDING == 3
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif
program mixed
#if BINDING == 2
  use mpi
#elif BINDING == 3
  use mpi_f08
#endif
  implicit none
#if BINDING == 1
  include 'mpif.h'
#endif
  interface
    subroutine exchange_in_cxx() bind(C)
    end subroutine
  end interface
  HANDLE(MPI_Request) :: requests(3)
  HANDLE(MPI_Comm) :: half
  HANDLE(MPI_File) :: file
  integer :: rank, next, error, i, done, count, indices(3), sums(3), places(3)
  integer :: out(100), in(100, 3)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  next = mod(rank + 1, 3)
  out = rank + 1

  do i = 1, 3
    call MPI_Irecv(in(:, i), 100, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, requests(i), error)
  end do
  do i = 1, 3
    call MPI_Send(out, i, MPI_INTEGER, next, 4 * i, MPI_COMM_WORLD, error)
  end do
  call MPI_Waitany(3, requests, i, MPI_STATUS_IGNORE, error)
  done = 1
  do while (done < 3)
    call MPI_Testsome(3, requests, count, indices, MPI_STATUSES_IGNORE, error)
    done = done + count
  end do

  call MPI_Isend(out, 4, MPI_INTEGER, next, 16, MPI_COMM_WORLD, requests(1), error)
  call MPI_Irecv(in, 100, MPI_INTEGER, MPI_ANY_SOURCE, 16, MPI_COMM_WORLD, requests(2), error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  call MPI_Sendrecv(out, 5, MPI_INTEGER, next, 20, in, 100, MPI_INTEGER, MPI_ANY_SOURCE, 20, &
                    MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  call exchange_in_cxx()

  sums = [rank + 1, rank + 2, rank + 3]
  places = [0, 10, 20]
  indices = 0
  call MPI_Alltoallv(MPI_IN_PLACE, indices, places, MPI_INTEGER, in, sums, places, MPI_INTEGER, MPI_COMM_WORLD, error)
  call MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, half, error)
#if BINDING == 3
  call MPI_Allreduce(MPI_IN_PLACE, out, 7, MPI_INTEGER, MPI_SUM, half)
#else
  call MPI_Allreduce(MPI_IN_PLACE, out, 7, MPI_INTEGER, MPI_SUM, half, error)
#endif
  call MPI_File_open(MPI_COMM_WORLD, 'named in fortran', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, error)
  call MPI_File_close(file, error)
  call MPI_Pcontrol(5)
  print '(i0, ",", i0, ",", i0)', rank, out(1), error
  call MPI_Finalize(error)
end program
