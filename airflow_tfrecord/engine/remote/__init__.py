"""Jobs on Dask, on a portable job service and on Dataflow."""
