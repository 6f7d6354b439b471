"""For each word, the documents that hold it. An input line is `NAME<TAB>TEXT`.

netcdc run configs/inverted_index.py --input documents.tsv --param shortest=4 --output index/
"""

import re

WORD = re.compile(r"\w+")


def mapper(line, shortest=1):
    document, tab, text = line.partition("\t")
    if line.strip() and not tab:
        raise ValueError("A line needs a tab between the document's name and its text.")
    document = document.strip()
    for word in set(WORD.findall(text.lower())):
        if len(word) >= shortest:
            yield word, document


def reducer(word, documents):
    yield word, sorted(set(documents))
