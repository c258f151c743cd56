site_name: candor-registry
site_description: Score frozen image encoders with CANDOR and gate their promotion in MLflow
strict: true
use_directory_urls: false  # so that the built pages open from a folder too

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the pages load nothing from another host
  features: [content.code.copy, navigation.footer, navigation.tabs]

# With attr_list, the anchors of the commands would change from #gate to #candor-registry-gate.
markdown_extensions:
  - mkdocs-click
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Get started:
      - get-started/install.md
      - get-started/first-promotion.md
      - get-started/blocked.md
  - Concepts:
      - concepts/metric.md
      - concepts/gate.md
      - concepts/caveats.md
      - concepts/glossary.md
  - How-to:
      - Prepare the data:
          - how-to/data.md
          - how-to/images.md
          - how-to/cases.md
          - how-to/volumes.md
          - how-to/storage.md
          - how-to/subgroups.md
          - how-to/test-sets.md
      - Choose candidates:
          - how-to/encoders.md
          - how-to/own-models.md
          - how-to/feature-files.md
      - Read the results:
          - how-to/report.md
          - how-to/compare.md
          - how-to/diagnose.md
          - how-to/diagnose-example.md
          - how-to/vectors.md
      - Gate and promote:
          - how-to/mlflow.md
          - how-to/promotion.md
          - how-to/ci.md
          - how-to/server.md
          - how-to/registries.md
          - how-to/evaluator.md
          - how-to/history.md
          - how-to/dossier.md
      - Operate:
          - how-to/cache.md
          - how-to/scaling.md
          - how-to/faults.md
  - Reference:
      - Commands: reference/commands.md
      - reference/python.md
      - reference/config.md
      - reference/results.md
      - reference/environment.md
      - reference/layouts.md
      - reference/recipes.md
      - reference/formats.md
  - Evidence:
      - evidence/calibration.md
      - evidence/speed.md
      - evidence/platforms.md
  - Upgrading: upgrading.md
