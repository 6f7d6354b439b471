# The paper's Example 4: four workers, r = s = 2 and a load of 1/2.
#   netcdc run configs/example4.yaml
job: terasort
design: example4.design.yaml
records: 200_000
verify: full
