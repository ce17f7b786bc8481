! calls.c in Fortran.
program calls
  use mpi
  implicit none
  integer, parameter :: rounds = 500000, calls_in_a_round = 4
  integer :: round, requests(2), ranks, alone, error
  double precision :: sent = 1, received, start

  call MPI_Init(error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  alone = merge(MPI_COMM_WORLD, MPI_COMM_SELF, ranks == 1)
  start = MPI_Wtime()
  do round = 1, rounds
    call MPI_Irecv(received, 1, MPI_DOUBLE_PRECISION, 0, 0, alone, requests(1), error)
    call MPI_Isend(sent, 1, MPI_DOUBLE_PRECISION, 0, 0, alone, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
    call MPI_Allreduce(sent, received, 1, MPI_DOUBLE_PRECISION, MPI_SUM, alone, error)
  end do
  print '("ns ", f0.1)', (MPI_Wtime() - start) * 1d9 / rounds / calls_in_a_round / ranks
  call MPI_Finalize(error)
end program
