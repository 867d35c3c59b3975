# Everything, including gensim, which has no build on PyPI for this Python:
#   conda env create -f environment.yml
name: neurosem
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - gensim>=4.4
  - pip
  - pip:
      - -e .
