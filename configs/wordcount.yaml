# Count the words in generated text. Flags win over this file, so for your own text:
#   netcdc run configs/wordcount.yaml --input book.txt --output counts/
job: wordcount
design: pg:2,2
records: 50_000
