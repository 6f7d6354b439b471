# The paper's Example 3: seven workers, r = s = 3, 21 XORs and a load of 3/7.
#   netcdc run configs/example3.yaml
job: terasort
design: example3.design.yaml
records: 200_000
verify: full
