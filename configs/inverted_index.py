"""For each word, the documents that hold it. An input line is `NAME<TAB>TEXT`.

netcdc run configs/inverted_index.py --input documents.tsv --param shortest=4 --output index/
"""

import re

WORD = re.compile(r"\w+")


def mapper(line, shortest=1):
    document, _, text = line.partition("\t")
    for word in set(WORD.findall(text.lower())):
        if len(word) >= shortest:
            yield word, document


def reducer(word, documents):
    yield word, sorted(set(documents))
