# The paper's Table II: its three theorems, each on the smallest designs that it takes.
#   netcdc sweep configs/table2.yaml --output results/table2/
job: terasort
records: 500_000
repeats: 3
cases:
  # Theorem 1, on t-designs: a load of (N-1)/(2N).
  - scheme: design
    grid:
      design: ["pg:2,2", "ag:2,3", "pg:2,3", "pg:2,4"]
  # Theorem 2, on GDDs with m groups of q: 1/2 + (q-2)/(2mq). The table prints (q-2)/(mq).
  - scheme: design
    grid:
      design: ["td:2,3,2", "td:2,3,3", "td:2,4,4"]
  # Theorem 3, on 3-designs: (N-t+1)/(Nt).
  - scheme: subsets
    strength: 3
    grid:
      design: ["inversive:2", "ag:3,2", "inversive:3"]
