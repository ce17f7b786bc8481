! Prints the number of ranks. It uses no MPI constant that is a variable, so any mangling links.
program sum
  implicit none
  include 'mpif.h'
  integer :: error, total
  call MPI_Init(error)
  call MPI_Allreduce(1, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  print '(i0)', total
  call MPI_Finalize(error)
end program
