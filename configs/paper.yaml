# The headline figures: load against K for each scheme, and coded against uncoded in the lab.
#   netcdc sweep configs/paper.yaml --output results/
job: terasort
records: 300_000
repeats: 3
cases:
  # Load against K, on local workers. Projective planes, where r = s is about the root of K.
  - grid:
      scheme: [design, symmetric, uncoded-multicast, uncoded-unicast, classic]
      design: ["pg:2,2", "pg:2,3", "pg:2,4"]
  # The schemes with exponentially many files, at the sizes that they can run.
  - {scheme: li, workers: 4, replicas: 2}
  - {scheme: li, workers: 7, replicas: 3}
  - {workers: 4, replicas: 2, grid: {scheme: [hypercube, pda]}}
  - {workers: 9, replicas: 3, grid: {scheme: [hypercube, pda]}}
  - {workers: 16, replicas: 4, scheme: pda}
  # Bytes and time at 100 Mbit/s, counted by the kernel.
  - design: pg:2,2
    lab: netns
    rate: 100mbit
    grid:
      topology: [shared, uplink, switched]
      scheme: [design, uncoded-multicast, uncoded-unicast, classic]
