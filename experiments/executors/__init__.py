"""Where a study's runs are trained: in local processes, or on a Dask cluster."""
