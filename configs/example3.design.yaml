# The paper's Example 3: the (7,3,1) symmetric design. Each block is a worker, each point a file.
#   netcdc plan --design configs/example3.design.yaml
blocks:
  - [1, 2, 4]
  - [2, 3, 5]
  - [3, 4, 6]
  - [4, 5, 7]
  - [5, 6, 1]
  - [6, 7, 2]
  - [7, 1, 3]
