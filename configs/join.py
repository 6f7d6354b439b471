"""Joins orders to their customers. Both CSV files have the column `on`; only orders have `order`.

netcdc run configs/join.py --input customers.csv --input orders.csv --output joined/
"""

import netcdc

reads = netcdc.Rows()


def mapper(row, on="customer"):
    yield row[on].strip(), row


def reducer(key, rows):
    customers = [row for row in rows if "order" not in row]
    for row in rows:
        if "order" in row:
            for customer in customers:
                yield key, customer | row
