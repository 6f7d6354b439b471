# The paper's Table VI: Theorems 1 and 2 against the schemes of its [19], [20] and [21].
#   netcdc sweep configs/table6.yaml --output results/table6/
job: terasort
records: 500_000
repeats: 3
cases:
  # K = p² and r = s = p: Theorem 2 on the 2-(p,p,p,1) GDD, against [19] and [21].
  - scheme: design
    grid:
      design: ["td:2,2,2", "td:2,3,3", "td:2,4,4"]
  - {workers: 4, replicas: 2, grid: {scheme: [hypercube, pda]}}
  - {workers: 9, replicas: 3, grid: {scheme: [hypercube, pda]}}
  - {workers: 16, replicas: 4, scheme: pda}  # The hypercube would take 256 files here.
  # Symmetric designs: Theorem 1 against [20].
  - grid:
      scheme: [design, symmetric]
      design: ["pg:2,2", "pg:2,3", "pg:3,2", "pg:2,4"]
