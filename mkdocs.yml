site_name: labcapture
use_directory_urls: false  # so that site/index.html opens without a server
hooks: [docs/site/links.py]
exclude_docs: |
  /site/*.py
  __pycache__
extra_css: [site/style.css]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the fonts would come from another host
  features: [navigation.sections, navigation.footer, content.code.copy]
extra:
  generator: false

markdown_extensions:
  - pymdownx.highlight:
      extend_pygments_lang: [{name: console, lang: sh}]
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., calibration, hardware]
          options:
            extensions: [docs/site/public_names.py]
            preload_modules: [labcapture_calibration, labcapture_hardware]
            filters: ["!^_", "!^model_config$"]
            group_by_category: false
            members_order: [__all__, source]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            signature_crossrefs: true
            show_signature_annotations: true
            show_if_no_docstring: true
            show_labels: false
            show_root_toc_entry: false
            show_source: false
            line_length: 80

nav:
  - index.md
  - Tutorials:
      - Getting started: project/README.md
      - first-day.md
      - first-campaign.md
  - How-to guides:
      - wiring.md
      - polarisation.md
      - calibration.md
      - datasets.md
      - capture.md
      - campaigns.md
      - compare.md
      - privacy.md
      - training.md
      - study.md
      - results.md
      - fabrication.md
      - drivers.md
  - Reference:
      - sequences.md
      - optics.md
      - dmd.md
      - simulated-bench.md
      - inputs.md
      - formats.md
      - python.md
      - api.md
      - performance.md
      - project/benchmarks/README.md
      - project/CHANGELOG.md
  - Explanation:
      - proof.md
      - calibration-methods.md
      - twin.md
      - departures.md
      - architecture.md
