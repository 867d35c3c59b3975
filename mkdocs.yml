site_name: neurosem
site_dir: build/site
theme:
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [pymdownx.superfences]
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - index.md
  - Tutorial: tutorial.md
  - Recipes:
      - Stories: workflow.md
      - maps.md
      - ecog.md
      - music.md
      - trials.md
      - Grounding: grounding.md
      - semantics.md
      - arrays.md
      - cluster.md
      - himalaya.md
  - Reference:
      - configuration.md
      - features.md
      - pictures.md
      - outputs.md
      - methods.md
      - api.md
      - papers.md
      - benchmarks.md
      - architecture.md
