"""Tables of observables: CSV, xlsx, Parquet and run folders."""
