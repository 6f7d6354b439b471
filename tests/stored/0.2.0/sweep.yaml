workers: 3
cases:
  - {job: terasort, records: 1e3, design: "complete:3,2", scheme: design}
  - {job: lengths.py, input: words.txt, scheme: classic, param: {least: 3}}
