job: lengths.py
local-input: words.txt
workers: 3
param: {least: 3}
