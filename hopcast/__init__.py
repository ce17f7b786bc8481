"""How will an MPI application run on another network, at another scale? See hopcast.api."""
