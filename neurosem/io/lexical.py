"""Published word lists and norms: from the user's folder, or fetched once and checked."""

import hashlib
import io
import logging
import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from urllib.request import urlopen

from neurosem.data.errors import InputError
from neurosem.io.files import cache_folder, replacing

logger = logging.getLogger(__name__)

type Folder = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Collection:
    """The ``count`` files named like ``pattern`` at ``url``, which is one file or a zip archive."""

    title: str
    url: str
    pattern: str
    count: int
    checksum: str
    without: tuple[str, ...] = ()

    def holds(self, name: str) -> bool:
        return fnmatch(name, self.pattern) and name.partition("-")[0] not in self.without


_ZIP, _RAW = "https://github.com/{}/archive/{}.zip", "https://raw.githubusercontent.com/{}/{}/{}"
_GENSIM = "piskvorky/gensim", "37f90ec121eb7cd401448a947e80953e0c53ccdc"
_VICCO = "ViCCo-Group/semantic_features_gpt_3", "3b132af668bc61706b944dcfd6b01672d3a49c34"
_SINCE_2020 = "sewing shapes sports spring stores summer thanksgiving time tools transportation"

COLLECTIONS = {
    "concreteness": Collection(
        "the concreteness ratings (Brysbaert, Warriner and Kuperman 2014)",
        _ZIP.format("ArtsEngine/concreteness", "0e52728a0c419c7755924b6c8b9d467b3c01720b"),
        "Concreteness_ratings_Brysbaert_et_al_BRM.txt",
        1,
        "0b4082dbd38585b0ee1fd258145b7a50592f8d0d98e5fc6b6844ceef3cd8ecc8",
    ),
    "semcat": Collection(
        "SemCat (Şenel et al. 2018)",
        _ZIP.format("avaapm/SEMCATdataset2018", "dda1a388fdad1aec7e38feb14a415f4c6f3a0b8d"),
        "[a-z]*[a-z]-[1-9]*[0-9].txt",
        100,
        "4293ad452a9dde5f2a7afefbe5aca0c38f76c5f6ef388553a075bced9301155d",
        (*_SINCE_2020.split(), "simlex"),
    ),
    "semeval": Collection(
        "SemEval-2012 Task 2 (Jurgens et al. 2012)",
        _ZIP.format("SBelkaid/degrees_of_similarities", "f15c3c9f82490537318f0d971a8fa3a397655e7d"),
        "GoldRatings-*.txt",
        79,
        "c3e5815a41452b8125db9d92bca71e6f7d14c78975a384d740cba073e825c6fb",
    ),
    "wordsim353": Collection(
        "WordSim-353 (Finkelstein et al. 2002)",
        _RAW.format(*_GENSIM, "gensim/test/test_data/wordsim353.tsv"),
        "wordsim353.tsv",
        1,
        "f92a022fc2537793a15bc3a8c162ebcd74990e033a228bb6388cb71e4c0b1e1d",
    ),
    "simlex999": Collection(
        "SimLex-999 (Hill, Reichart and Korhonen 2015)",
        _RAW.format(*_GENSIM, "gensim/test/test_data/simlex999.txt"),
        "simlex999.txt",
        1,
        "d5e0501971478a511430ee880bd0121e94ac701ba86d90544d83e6d2ba3db05d",
    ),
    "cslb": Collection(
        "the CSLB norms (Devereux et al. 2014)",
        _RAW.format(*_VICCO, "data/cslb/norms.dat"),
        "norms.dat",
        1,
        "d81d512028acada062947a1ea1b588db3a2875ce14bd5052d6e9b0ccb55b6197",
    ),
    "mcrae": Collection(
        "the McRae norms (McRae et al. 2005)",
        _ZIP.format(*_VICCO),
        "CONCS_FEATS_concstats_brm.xlsx",
        1,
        "cad6b164b5fcbe929e9eb0cc6065d131d249f1d309005ec0c18ba88365cf2ac7",
    ),
}


def locate(name: str, lexical: Folder = None) -> list[Path]:
    """A collection's files, from anywhere under ``lexical``, or else from the cache."""
    collection = COLLECTIONS[name]
    folder = Path(lexical).expanduser() if lexical else cache_folder() / "lexical" / name
    found = {path.name: path for path in sorted(folder.rglob("*")) if collection.holds(path.name)}
    if len(found) == collection.count:
        return [found[each] for each in sorted(found)]
    if lexical:
        raise InputError(
            f"{folder} has {len(found)} files named {collection.pattern}, and {collection.title} "
            f"has {collection.count}. Get them from {collection.url}."
        )
    contents = _fetch(collection)
    for each, content in contents.items():
        with replacing(folder / each) as draft:
            draft.write_bytes(content)
    return [folder / each for each in sorted(contents)]


def checksum(contents: Mapping[str, bytes]) -> str:
    """The SHA-256 of files' contents, in the order of their names."""
    return hashlib.sha256(b"".join(contents[name] for name in sorted(contents))).hexdigest()


def _fetch(collection: Collection) -> dict[str, bytes]:
    logger.info("Fetching %s, which is under its authors' terms.", collection.title)
    advice = f"Put {collection.pattern} in a folder, and give that as `lexical` or --lexical."
    try:
        with urlopen(collection.url, timeout=30) as response:
            body = response.read()
        contents = {PurePosixPath(collection.url).name: body}
        if collection.url.endswith(".zip"):
            with zipfile.ZipFile(io.BytesIO(body)) as archive:
                names = {PurePosixPath(each).name: each for each in archive.namelist()}
                contents = {n: archive.read(at) for n, at in names.items() if collection.holds(n)}
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot fetch {collection.title} from {collection.url}: {error}. {advice}"
        ) from error
    if checksum(contents) != collection.checksum:
        raise InputError(f"{collection.url} does not have the expected checksum. {advice}")
    return contents
