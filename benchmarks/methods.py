"""Trains the papers' methods, and prints a table of docs/methods.md. Needs the train extra.

Runs, bundles and pictures are kept in the work folder. Repeat the command to resume it after a
kill, or start it twice to share its runs between two cores.
"""

import argparse
from pathlib import Path

import localisers
import medinoid
import origa_protocols
from study import Study

from glaucoscope.cli.train import quieten

TABLES = {
    "keh": medinoid.keh_table,
    "crops": medinoid.crops_table,
    "external": medinoid.external_table,
    "heatmaps": medinoid.heatmaps_table,
    "localisers": localisers.localisers_table,
    "ten-fold": origa_protocols.ten_fold_table,
    "variations": origa_protocols.variations_table,
    "ninety-nine": origa_protocols.ninety_nine_table,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder for each public set, with its labels.csv")
    parser.add_argument("work", type=Path)
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--full", action="store_true", help="the recipes unchanged, for a GPU")
    parser.add_argument("--loaders", type=int, default=0, help="as for `train`, with a GPU")
    given = parser.parse_args()
    quieten()
    work = given.work / "full" if given.full else given.work
    study = Study(given.data, work, given.full, given.loaders)
    for table in given.tables:
        TABLES[table](study)
