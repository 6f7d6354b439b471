"""Ways to start workers. `conduct` runs a coordinator here, and a Launcher brings its workers.

this machine   local
ssh and Dask   ssh or dask ─► outpost ┄┄ agent on each host (under Dask, held by keeper)
a lab          lab ┄┄ hosted, which is the coordinator, and tenants; then audit
"""
