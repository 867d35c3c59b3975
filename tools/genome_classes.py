"""Rebuild the thesis's Tables 4.1 and 4.2: each WordNet noun synset's nearest class, and the relations.

python tools/genome_classes.py WORDNET_3.0_DICT_FOLDER
"""

import gzip
import json
import sys
from pathlib import Path

from wordnet_lists import rows

CLASSES = """
feline bird bread meat tree wheeled_vehicle road tableware building_material building machine tool
man equipment symbol writing.n.02 geological_formation phenomenon artifact equine animal vegetable
beverage herb aircraft clothing home_appliance decoration container measuring_instrument device
woman sport sign.n.02 body_of_water location communication.n.02 mammal body_part fruit food
vessel.n.02 vehicle furniture stairs room surface instrument paper person activity number.n.02
facility atmospheric_phenomenon structure
"""
RELATIONS = """
on with by at stand cover and from mounted use full_of touch written connected_to float
stick_out_of beyond off wait run stuck overlook visible_on have in behind hold above sit over for
hang carry play lay watch belong_to parked made_of across fly outside cross filled_with swing
adorn a lean drive cut throw show face catch drink lead read seen push surf down take enjoy
reflect stacked form without brush blue of wear near under in_front_of to around ride eat walk
along among painted against say covered lying grow worn printed built pull hit support rest_on
held line through graze cast reflected_in be swim white shining_on ski make feed that at_end_of
black plugged do kick work_on
"""

if __name__ == "__main__":
    index, data = (rows(Path(sys.argv[1], f"{kind}.noun")) for kind in ("index", "data"))
    names = {}
    for offset, cells in data.items():
        entry = index[lemma := cells[4].lower()]
        names[offset] = f"{lemma}.n.{entry[-int(entry[2]) :].index(offset) + 1:02}"
    classes = {name if "." in name else f"{name}.n.01": [] for name in CLASSES.split()}
    for offset, name in names.items():
        level = [offset]
        while level and not (found := [names[each] for each in level if names[each] in classes]):
            level = [
                data[o][i + 1] for o in level for i, c in enumerate(data[o]) if c in ("@", "@i")
            ]
        if level:
            classes[found[0]].append(name)
    table = {
        "classes": classes,
        "relations": [name.replace("_", " ") for name in RELATIONS.split()],
    }
    target = Path(__file__).parents[1] / "neurosem/stimuli/genome.json.gz"
    target.write_bytes(gzip.compress(json.dumps(table).encode(), mtime=0))
