"""Sites too small to split. One that the draws leave nothing to train on is lent a held-out unit.

Removing such a site's only training unit then admits another, as under a cap. So under privacy
only a site that is small, which is public, may be lent one, and the accountant counts two units
for one at every such site, whether or not it was.
"""

import math

import numpy as np
import pandas as pd

from fedassay.data.identity import draws
from fedassay.data.public_facts import drawn_rows
from fedassay.data.raw import Raw
from fedassay.data.splits import TRAIN, UNUSED
from fedassay.errors import listed
from fedassay.study.sections.data import Data

RISK = 1e-6
"""That a site which is not small has no training unit. The study then stops."""


def lend_training_units(raw: Raw, data: Data) -> None:
    if raw.units is None or raw.sites is None:
        return
    drawn, share = drawn_rows(raw, data)
    if share == 1:
        return
    info, split = raw.info, raw.split[: len(raw.units)]
    rows = pd.DataFrame({"site": raw.sites, "unit": raw.units, "trains": split == TRAIN})[drawn]
    by_site = rows.groupby("site")
    is_needy = ~by_site["trains"].transform("any")
    if data.independent:
        most = math.ceil(math.log(RISK) / math.log(1 - share))
        is_needy &= by_site["unit"].transform("nunique") <= most
        # A site with one unit more is the neighbour of one that may be lent.
        sizes = by_site["unit"].nunique()
        info.small_sites = [info.site_names[site] for site in sizes.index[sizes <= most + 1]]
    if (needy := rows[is_needy]).empty:
        return
    places = pd.Series(draws(needy["unit"].to_numpy(), data.seed, "lent"), needy.index)
    lent = needy[places == places.groupby(needy["site"]).transform("min")]
    # A lent patient's rows at other sites neither train there nor test.
    split[np.isin(raw.units, lent["unit"]) & drawn] = UNUSED
    split[lent.index] = TRAIN
    info.lent_sites = [info.site_names[site] for site in np.unique(lent["site"])]
    info.notes.append(
        "These sites are too small to split, so one held-out patient or row of each trains: "
        f"{listed(info.lent_sites)}."
    )
