# Coded against uncoded on each topology: 50 MB over 100 Mbit/s, with bytes counted by the kernel.
#   netcdc sweep configs/topologies.yaml --output results/topologies/
job: terasort
design: pg:2,2
records: 500_000
lab: netns
rate: 100mbit
repeats: 3
grid:
  topology: [shared, uplink, switched]
  scheme: [design, uncoded-multicast, uncoded-unicast, classic]
