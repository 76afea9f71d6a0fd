"""Running units of work as Beam jobs, in a child process that dies with its parent."""
