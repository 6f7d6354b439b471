# Coded against uncoded on seven local workers, in a few seconds.
#   netcdc sweep configs/small_sweep.yaml --output results/
job: terasort
design: pg:2,2
records: 20_000
grid:
  scheme: [design, uncoded-multicast]
