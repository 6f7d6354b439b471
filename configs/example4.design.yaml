# The paper's Example 4: a 2-(3,2,3,1) GDD. Its load is 1/2, and 4/9 with --scheme design-tight.
#   netcdc plan --design configs/example4.design.yaml
blocks:
  - [1, 3, 5]
  - [1, 4, 6]
  - [2, 4, 5]
  - [2, 3, 6]
groups:
  - [1, 2]
  - [3, 4]
  - [5, 6]
