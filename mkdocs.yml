site_name: dyads
site_description: The simple structure in a table of numbers, fast, with a certificate for every answer
site_dir: build/site
use_directory_urls: false  # so that the site also opens from a disk

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.top]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false }
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - tutorial.md
  - idea.md
  - Examples:
      - examples/cells.md
      - examples/questionnaire.md
      - examples/ratings.md
      - examples/wage-panel.md
      - examples/nowcast.md
      - examples/image-compression.md
  - Problems:
      - svd.md
      - low-rank.md
      - pca.md
      - robust.md
      - choosing-the-rank.md
      - least-squares.md
      - regression.md
      - best-subset.md
      - completion.md
      - factor-models.md
      - nowcasting.md
  - Your data and results:
      - files.md
      - frames.md
      - large-data.md
      - command-line.md
      - reports.md
      - saved-models.md
  - Methods:
      - methods/svd.md
      - methods/pca.md
      - methods/robust.md
      - methods/choosing-the-rank.md
      - methods/least-squares.md
      - methods/regression.md
      - methods/best-subset.md
      - methods/completion.md
      - methods/factor-models.md
      - methods/large-data.md
  - Reference:
      - api.md
      - migrating.md
      - glossary.md
      - performance.md
      - architecture.md
