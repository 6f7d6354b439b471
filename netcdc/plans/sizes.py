"""How large a plan may be."""

from dataclasses import dataclass

from netcdc.designs.refusals import refuse_above


@dataclass(frozen=True)
class Limit:
    ivs: int
    transmissions: int
    terms: int
    work: int  # Terms times receivers, over all transmissions: what decoding costs.

    def check(self, *, ivs: int = 0, transmissions: int = 0, terms: int = 0, work: int = 0) -> None:
        refuse_above(self.ivs, ivs, "IVs (files times functions)")
        refuse_above(self.transmissions, transmissions, "transmissions or more")
        refuse_above(self.terms, terms, "terms or more")
        refuse_above(self.work, work, "received terms or more")


LARGEST = Limit(ivs=1_100_000, transmissions=250_000, terms=600_000, work=20_000_000)
