"""Records a real MPI run."""
