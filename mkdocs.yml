site_name: mrfisher
site_description: Cramér-Rao bounds, fits and inference for Markov random fields
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions: [tables, pymdownx.superfences]
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            show_if_no_docstring: true
            docstring_options: {warnings: false}
nav:
  - index.md
  - Tutorials:
      - tutorials/estimator.md
      - tutorials/brain.md
      - tutorials/speckle.md
      - tutorials/survey.md
      - tutorials/questionnaire.md
      - tutorials/map.md
  - Guide:
      - models.md
      - bounds.md
      - fitting.md
      - regression.md
      - comparing.md
      - efficiency.md
      - hidden.md
      - segmentation.md
      - networks.md
      - gaussian.md
      - maps.md
      - any-family.md
      - inference.md
      - learning.md
      - scaling.md
  - Reference:
      - command-line.md
      - files.md
      - api.md
      - limits.md
  - Background:
      - conventions.md
      - engines.md
      - sampling.md
      - paper.md
      - references.md
      - speed.md
      - development.md
