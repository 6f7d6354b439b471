# Sort 20 MB of generated records on seven local workers, with a coded shuffle.
#   netcdc run configs/quickstart.yaml
job: terasort
design: pg:2,2
records: 200_000
