site_name: geneimpute
strict: true
use_directory_urls: false # so that site/index.html opens without a server
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from another site
extra_css: [site.css]
hooks:
  - tools/mkdocs_hooks.py
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options:
              # Types stand in the signatures, and shared arguments are described once.
              warnings: false
            docstring_section_style: list
            extensions: [tools/mkdocs_hooks.py:Docstrings]
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
validation:
  nav:
    omitted_files: info
# The hooks add the benchmarks.
nav:
  - index.md
  - installing.md
  - Your data: [arrays.md, rnaseq.md, methylation.md, proteomics.md, single_cells.md]
  - Imputing: [imputation.md, auto.md, gaps.md, models.md, methods.md, compare.md]
  - Analysing: [differential.md, classification.md, factorisation.md, biclusters.md, reports.md]
  - Your tools: [intake.md, command.md, formats.md, r.md, objects.md, migrating.md, api.md]
  - Large jobs: [cohorts.md, batch.md, clusters.md]
  - Maintaining: [architecture.md, equations.md]
