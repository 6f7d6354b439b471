def mapper(line, least: int = 1):
    for word in line.split():
        if len(word) >= least:
            yield len(word), 1


def reducer(length, ones):
    yield length, sum(ones)
